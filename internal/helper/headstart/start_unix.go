//go:build unix

package headstart

import (
	"os"
	"syscall"
)

// Start runs the executable at path as a supervisor.
func Start(path string, env []string) (*Supervisor, error) { return StartAs(Role, path, env) }

// StartAs is [Start] for another role that has the same streams.
func StartAs(role, path string, env []string) (*Supervisor, error) {
	return StartBy(syscall.ForkExec, role, path, env)
}

// StartBy is [StartAs] with another way to make a child.
func StartBy(spawn func(string, []string, *syscall.ProcAttr) (int, error), role, path string, env []string) (*Supervisor, error) {
	null, err := syscall.Open(os.DevNull, syscall.O_RDWR|syscall.O_CLOEXEC, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: os.DevNull, Err: err}
	}
	defer syscall.Close(null)
	diagnostics, err := pipe() // it must not block: nobody reads until the supervisor has died
	if err != nil {
		return nil, os.NewSyscallError("pipe", err)
	}
	defer syscall.Close(diagnostics[1])
	lease, err := socketPair()
	if err != nil {
		syscall.Close(diagnostics[0])
		return nil, os.NewSyscallError("socketpair", err)
	}
	defer syscall.Close(lease[1])

	pid, err := spawn(path, []string{role}, &syscall.ProcAttr{
		Env:   env,
		Files: []uintptr{uintptr(lease[1]), uintptr(null), uintptr(diagnostics[1])},
		// A group led from outside our PID namespace has no number by which the leader
		// could join it later, so then the supervisor stays in it until the launch.
		Sys: &syscall.SysProcAttr{Setpgid: syscall.Getpgrp() != 0},
	})
	if err != nil {
		syscall.Close(diagnostics[0])
		syscall.Close(lease[0])
		return nil, &os.PathError{Op: "fork/exec", Path: path, Err: err}
	}
	return &Supervisor{PID: pid, Lease: lease[0], Diagnostics: diagnostics[0]}, nil
}
