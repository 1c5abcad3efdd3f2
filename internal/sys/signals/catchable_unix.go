//go:build unix

package signals

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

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
