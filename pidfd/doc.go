// Package pidfd holds a handle to one Linux process that cannot come to name
// another, as a PID can once its process has been reaped.
//
// Where pidfd_open(2) is missing (before Linux 5.3, or under a seccomp filter)
// the handle is the process's /proc directory, which is as unambiguous. Waiting
// then polls. If pidfd_send_signal(2) is missing too, a signal is a check of
// that directory followed by kill(2), with an instant between them.
package pidfd
