//go:build unix

package signals

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// Rare lists the signals that a Go program can catch, and that have no part in
// job control or in the usual requests to stop or reload.
func Rare() (rare []os.Signal) {
	for sig := syscall.Signal(1); sig <= Last; sig++ {
		switch sig {
		case unix.SIGTERM, unix.SIGINT, unix.SIGQUIT, unix.SIGHUP, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM, unix.SIGABRT:
		case unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU, unix.SIGCONT, unix.SIGWINCH, unix.SIGCHLD:
		case unix.SIGKILL, unix.SIGSTOP, unix.SIGPROF, 32, 33, 34: // the kernel, the runtime and the C library keep these
		case unix.SIGURG: // the runtime sends it to itself
		default:
			rare = append(rare, sig)
		}
	}
	return rare
}
