package signals

import (
	"os/signal"
	"runtime"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// An action has room for the kernel's struct sigaction, which begins with the handler.
type action [8]uintptr

// kernelLast is the highest signal that the runtime handles. On MIPS that is beyond [Last].
func kernelLast() syscall.Signal {
	if strings.HasPrefix(runtime.GOARCH, "mips") {
		return 127
	}
	return Last
}

// sigaction goes behind the runtime's back. It fails, harmlessly, for SIGKILL and SIGSTOP.
func sigaction(sig syscall.Signal, next, previous *action) {
	maskSize := uintptr(kernelLast()+7) / 8
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(next)), uintptr(unsafe.Pointer(previous)), maskSize, 0, 0)
}

// Shield makes signals harmless to this process, and changes nothing for the
// processes that it starts. After lift, os/signal can catch that signal again.
//
// The kernel is told to ignore them, but the runtime, which believes that it
// still handles them, resets them in each child. Catching them instead would
// cost every supervisor three threads.
func Shield(sigs ...syscall.Signal) (lift func(syscall.Signal)) {
	const ignore = 1 // SIG_IGN
	saved := map[syscall.Signal]*action{}
	for _, sig := range sigs {
		saved[sig] = new(action)
		sigaction(sig, &action{ignore}, saved[sig])
	}
	return func(sig syscall.Signal) { sigaction(sig, saved[sig], nil) }
}

// DropHandlers takes the runtime's signal handlers away. Unlike ignoring the
// signals, that is not inherited.
func DropHandlers() {
	for sig := syscall.Signal(1); sig <= kernelLast(); sig++ {
		jobControl := sig == unix.SIGTSTP || sig == unix.SIGTTIN || sig == unix.SIGTTOU || sig == unix.SIGCONT
		if !jobControl && !signal.Ignored(sig) { // Go leaves both kinds as it found them
			sigaction(sig, new(action), nil) // all zeros are SIG_DFL
		}
	}
}
