//go:build unix && !linux

package signals

import (
	"os"
	"os/signal"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Last is the highest signal number that has a name.
const Last = 31

// deliveryPatience is how long another thread may take to act on a fatal signal.
const deliveryPatience = time.Second

// Raise gives sig its default effect on this process, without a core dump. If
// that is a stop, Raise returns when the process has been continued; SIGTSTP is
// from then on caught and dropped.
func Raise(sig syscall.Signal) {
	switch sig {
	case unix.SIGTSTP:
		// macOS does not disclose enough of a handler for it to be put back, but
		// the runtime installs its own afresh for a signal that was ignored.
		signal.Ignore(sig)
		defer signal.Notify(make(chan os.Signal, 1), sig)
	case unix.SIGSTOP, unix.SIGTTIN, unix.SIGTTOU:
	default:
		_ = unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{})
		defer time.Sleep(deliveryPatience)
	}
	// os/signal cannot take the runtime's handler away. All zeros are SIG_DFL, and
	// this has room for either system's struct. SIGKILL and SIGSTOP need no help.
	var fallback [8]uint64
	_, _, _ = unix.RawSyscall(syscall.SYS_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(&fallback)), 0)
	_ = unix.Kill(os.Getpid(), sig)
}

func realTime(string) syscall.Signal { return 0 }

// DropUncatchable has nothing to do here.
func DropUncatchable() {}

// Shield makes signals harmless to this process, and changes nothing for the
// processes that it starts, as ignoring them would. After lift, os/signal can
// catch that signal again.
func Shield(sigs ...syscall.Signal) (lift func(syscall.Signal)) {
	dropped := make(chan os.Signal, 1)
	for _, sig := range sigs {
		if !signal.Ignored(sig) {
			signal.Notify(dropped, sig)
		}
	}
	return func(syscall.Signal) {}
}
