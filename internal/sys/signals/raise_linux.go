package signals

import (
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// Last is the highest signal number.
const Last = 64

// Raise gives sig its default effect on this process, without a core dump. If
// that is a stop, Raise returns when the process has been continued.
func Raise(sig syscall.Signal) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if sig != unix.SIGSTOP && sig != unix.SIGTSTP && sig != unix.SIGTTIN && sig != unix.SIGTTOU {
		_ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) // unlike RLIMIT_CORE, this binds a core pipe too
	}

	// os/signal cannot take the runtime's handler away. All zeros are SIG_DFL.
	var fallback, saved action
	sigaction(sig, &fallback, &saved)
	defer sigaction(sig, &saved, &fallback)

	var none, mask unix.Sigset_t
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &none, &mask)
	_ = unix.Tgkill(unix.Getpid(), unix.Gettid(), sig)
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &mask, nil)
}
