package headstart

import (
	"syscall"
	"unsafe"
)

// Begin starts a supervisor, from an init function. Where the case is not the
// plain one, or anything fails, it leaves that to the usual way, which can say why.
func Begin() {
	if !HasChildren() {
		pending, _ = Start("/proc/self/exe", []string{OneProcessor})
	}
}

// Discard ends and reaps a supervisor that was never taken.
func Discard() {
	if s := Take(); s != nil {
		_ = syscall.Kill(s.PID, syscall.SIGKILL) // an unreaped child, which holds nothing
		_, _ = syscall.Wait4(s.PID, nil, 0, nil)
	}
}

// HasChildren reports whether this process has any, dead or alive.
func HasChildren() bool {
	const all, options = 0, syscall.WEXITED | syscall.WNOHANG | syscall.WNOWAIT | syscall.WALL
	var info [16]uint64
	_, _, errno := syscall.Syscall6(syscall.SYS_WAITID, all, 0, uintptr(unsafe.Pointer(&info)), options, 0, 0)
	return errno != syscall.ECHILD
}
