//go:build unix

// Package signals names signals, and lets a process suffer one as if the Go
// runtime were not there.
package signals

import (
	"cmp"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// Name returns a name such as "SIGTERM", or "SIG34" for a signal that has none.
func Name(sig syscall.Signal) string {
	if name := unix.SignalName(sig); name != "" {
		return name
	}
	return "SIG" + strconv.Itoa(int(sig))
}

// Number is the inverse of [Name] for signals with names, and also knows such
// as "SIGRTMIN+3". Otherwise it is 0.
func Number(name string) syscall.Signal { return cmp.Or(unix.SignalNum(name), realTime(name)) }

// Catchable lists the signals that a Go program can catch, less those of job control and terminals.
func Catchable() (all []os.Signal) {
	for sig := syscall.Signal(1); sig <= Last; sig++ {
		switch sig {
		case unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU, unix.SIGCONT, unix.SIGWINCH, unix.SIGCHLD:
		case unix.SIGKILL, unix.SIGSTOP, unix.SIGPROF, 32, 33, 34: // the kernel, the runtime and the C library keep these
		case unix.SIGURG: // the runtime sends it to itself
		default:
			all = append(all, sig)
		}
	}
	return all
}
