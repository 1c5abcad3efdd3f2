package headstart

import (
	"os"
	"syscall"
	"unsafe"
)

// Begin starts a supervisor, from an init function. Where the case is not the
// plain one, or anything fails, it leaves that to the usual way, which can say why.
func Begin() {
	if hasChildren() || syscall.Getpgrp() == 0 {
		return
	}
	null, err := syscall.Open(os.DevNull, syscall.O_RDWR|syscall.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer syscall.Close(null)
	var pipe [2]int
	if syscall.Pipe2(pipe[:], syscall.O_CLOEXEC|syscall.O_NONBLOCK) != nil {
		return
	}
	defer syscall.Close(pipe[1])
	lease, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		syscall.Close(pipe[0])
		return
	}
	defer syscall.Close(lease[1])
	pid, err := syscall.ForkExec("/proc/self/exe", []string{Role}, &syscall.ProcAttr{
		Env:   []string{"GOMAXPROCS=1"}, // each idle processor costs a thread to start
		Files: []uintptr{uintptr(lease[1]), uintptr(null), uintptr(pipe[1])},
		Sys:   &syscall.SysProcAttr{Setpgid: true},
	})
	if err != nil {
		syscall.Close(pipe[0])
		syscall.Close(lease[0])
		return
	}
	pending = &Supervisor{PID: pid, Lease: lease[0], Diagnostics: pipe[0]}
}

// Discard ends and reaps a supervisor that was never taken.
func Discard() {
	if s := Take(); s != nil {
		_ = syscall.Kill(s.PID, syscall.SIGKILL) // an unreaped child, which holds nothing
		_, _ = syscall.Wait4(s.PID, nil, 0, nil)
	}
}

func hasChildren() bool {
	const all, options = 0, syscall.WEXITED | syscall.WNOHANG | syscall.WNOWAIT | syscall.WALL
	var info [16]uint64
	_, _, errno := syscall.Syscall6(syscall.SYS_WAITID, all, 0, uintptr(unsafe.Pointer(&info)), options, 0, 0)
	return errno != syscall.ECHILD
}
