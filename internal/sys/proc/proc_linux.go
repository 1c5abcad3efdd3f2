package proc

import (
	"context"
	"os"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/pidfd"
)

// List reads the process table.
func List() (Table, error) {
	pids, err := numbered("/proc")
	return Table{PIDs: pids, Find: func(pid int) (Info, bool) {
		p, err := Find(pid)
		return p, err == nil
	}}, err
}

func numbered(dir string) ([]int, error) {
	file, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	names, err := file.Readdirnames(-1)
	return procfs.Numbers([]byte(strings.Join(names, " "))), err
}

// Find reads the process that pid names now.
func Find(pid int) (Info, error) {
	s, err := procfs.ReadStat(pid)
	if err != nil {
		return Info{}, done(err)
	}
	return Info{ID: IDOf(s), Parent: s.Parent, Group: s.Group, Session: s.Session, Name: s.Name, State: StateOf(s)}, nil
}

// IDOf names the process that s was read from.
func IDOf(s procfs.Stat) ID { return ID{PID: s.PID, Birth: s.Start} }

// StateOf translates the state letter of a process.
func StateOf(s procfs.Stat) State {
	switch {
	case !s.Alive():
		return Zombie
	case s.State == 'R':
		return Running
	case s.State == 'D':
		return Uninterruptible
	case s.State == 'T' || s.State == 't':
		return Stopped
	default:
		return Sleeping
	}
}

func (id ID) open() (*pidfd.Process, error) {
	handle, err := pidfd.Open(id.PID)
	if err != nil {
		return nil, err
	}
	if _, same := id.Refresh(); !same {
		handle.Close()
		return nil, os.ErrProcessDone
	}
	return handle, nil
}

// Signal sends each of sigs to the process.
func (id ID) Signal(sigs ...syscall.Signal) error {
	handle, err := id.open()
	if err != nil {
		return err
	}
	defer handle.Close()
	for _, sig := range sigs {
		if err := handle.Signal(sig); err != nil {
			return err
		}
	}
	return nil
}

// Wait blocks until the process has exited or ctx is done.
func (id ID) Wait(ctx context.Context) error {
	handle, err := id.open()
	if err != nil {
		if !id.Alive() {
			return nil
		}
		return err
	}
	defer handle.Close()
	return handle.Wait(ctx)
}

// Usage is zero for a process that cannot be measured.
func (id ID) Usage() Usage {
	s, _ := procfs.ReadStat(id.PID)
	return Usage{CPU: s.CPU + s.ChildCPU, IO: procfs.Transferred(id.PID)}
}

// Peek returns the state of a child.
func Peek(pid int) (child Child, err error) {
	const exited, killed, dumped, coreFlag = 1, 2, 3, 0x80 // CLD_EXITED, CLD_KILLED, CLD_DUMPED
	var info unix.Siginfo
	// x/sys hides the fields that follow the code: the PID, the user and the status.
	details := (*struct {
		_              [3]int32
		_              [0]uintptr
		pid, _, status int32
	})(unsafe.Pointer(&info))
	const options = unix.WEXITED | unix.WSTOPPED | unix.WNOHANG | unix.WNOWAIT
	if err := unix.Waitid(unix.P_PID, pid, &info, options, (*unix.Rusage)(unsafe.Pointer(&child.Usage))); err != nil || details.pid == 0 {
		return Child{}, err
	}
	switch status := syscall.WaitStatus(details.status); info.Code {
	case exited:
		child.Status = status << 8
	case killed:
		child.Status = status
	case dumped:
		child.Status = status | coreFlag
	default:
		return Child{StopSignal: syscall.Signal(status)}, nil
	}
	child.Exited = true
	return child, nil
}
