package windows

import (
	"context"
	"errors"
	"math"
	"os"
	"syscall"

	sys "golang.org/x/sys/windows"
)

// A Process is a handle to one process. While it is open the ID cannot be given
// to another. Its methods may be called concurrently, but not beside or after Close.
type Process struct {
	PID int

	handle sys.Handle
}

// OpenProcess returns a handle to any process that the caller may wait for. It
// fails with [os.ErrProcessDone] if there is none with that ID.
func OpenProcess(pid int) (*Process, error) {
	if pid <= 0 || int64(pid) > math.MaxUint32 {
		return nil, os.ErrProcessDone
	}
	const watch = sys.SYNCHRONIZE | sys.PROCESS_QUERY_LIMITED_INFORMATION
	handle, err := sys.OpenProcess(watch|sys.PROCESS_QUERY_INFORMATION|sys.PROCESS_TERMINATE, false, uint32(pid))
	if errors.Is(err, sys.ERROR_ACCESS_DENIED) {
		handle, err = sys.OpenProcess(watch, false, uint32(pid))
	}
	switch {
	case errors.Is(err, sys.ERROR_INVALID_PARAMETER):
		return nil, os.ErrProcessDone
	case err != nil:
		return nil, os.NewSyscallError("OpenProcess", err)
	}
	return &Process{PID: pid, handle: handle}, nil
}

// Close closes the handle, and leaves the process alone.
func (p *Process) Close() error { return os.NewSyscallError("CloseHandle", sys.CloseHandle(p.handle)) }

// Exited reports whether the process is dead.
func (p *Process) Exited() bool {
	event, _ := sys.WaitForSingleObject(p.handle, 0)
	return event == sys.WAIT_OBJECT_0
}

// Wait waits until the process is dead, or ctx is done.
func (p *Process) Wait(ctx context.Context) error {
	done, err := sys.CreateEvent(nil, 1, 0, nil)
	if err != nil {
		return os.NewSyscallError("CreateEvent", err)
	}
	defer sys.CloseHandle(done) //nolint:errcheck // it is open
	raised := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(raised)
		_ = sys.SetEvent(done) // cannot fail on an open event
	})
	event, err := sys.WaitForMultipleObjects([]sys.Handle{p.handle, done}, false, sys.INFINITE)
	if !stop() {
		<-raised // the event must outlive its use
	}
	if err == nil && event != sys.WAIT_OBJECT_0 {
		return ctx.Err()
	}
	return os.NewSyscallError("WaitForMultipleObjects", err)
}

// Kill begins to kill the process, which exits with status 1. It fails with
// [os.ErrProcessDone] if the process has exited.
func (p *Process) Kill() error {
	if p.Exited() {
		return os.ErrProcessDone
	}
	err := sys.TerminateProcess(p.handle, killedStatus)
	if status, _ := p.Status(); err != nil && status.ExitCode != uint32(sys.STATUS_PENDING) {
		return os.ErrProcessDone // one that is on its way out refuses
	}
	return os.NewSyscallError("TerminateProcess", err)
}

// Status returns the exit code of a process that has exited.
func (p *Process) Status() (status syscall.WaitStatus, err error) {
	err = sys.GetExitCodeProcess(p.handle, &status.ExitCode)
	return status, os.NewSyscallError("GetExitCodeProcess", err)
}

// Times returns when the process began and ended, and the CPU time that it has used.
func (p *Process) Times() (t syscall.Rusage, err error) {
	err = syscall.GetProcessTimes(syscall.Handle(p.handle), &t.CreationTime, &t.ExitTime, &t.KernelTime, &t.UserTime)
	return t, os.NewSyscallError("GetProcessTimes", err)
}
