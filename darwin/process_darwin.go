package darwin

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sys/kqueue"
)

// A State is a stage in the life of a process.
type State int

// The states. The kernel does not tell a sleeping process from a running one.
const (
	Active State = iota
	Stopped
	Exiting // it runs no more code, and may still hold files
	Zombie
)

// A Process is one reading of a process. Where its methods find that the process
// has gone, the error matches [os.ErrProcessDone].
type Process struct {
	PID, Parent, Group int
	Session            int // 0 once it is exiting
	User               int // effective
	Name               string
	State              State
	Start              time.Time // with PID, it names one process

	StopSignal syscall.Signal     // while Stopped
	Status     syscall.WaitStatus // of a Zombie; reading it reaps nothing

	// UniqueID is never reused before the next boot. ParentUniqueID outlasts the
	// parent, until the orphan calls exec. Both are 0 if the kernel withholds them.
	UniqueID, ParentUniqueID uint64
}

// List returns every process, zombies included.
func List() ([]Process, error) {
	records, err := unix.SysctlKinfoProcSlice("kern.proc.all")
	if err != nil {
		return nil, fmt.Errorf("darwin: list processes: %w", err)
	}
	list := make([]Process, len(records))
	for i := range records {
		list[i] = describe(&records[i])
	}
	return list, nil
}

// Find returns the process that pid names now, which may be a zombie. The error
// matches [os.ErrProcessDone] if there is none.
func Find(pid int) (Process, error) {
	if pid <= 0 {
		return Process{}, fmt.Errorf("darwin: invalid process ID %d", pid)
	}
	// SysctlKinfoProc would report a missing process as EIO.
	records, err := unix.SysctlKinfoProcSlice("kern.proc.pid", pid)
	if err == nil && len(records) == 0 {
		err = unix.ESRCH
	}
	if err != nil {
		return Process{}, fail("find", pid, err)
	}
	return describe(&records[0]), nil
}

func describe(record *unix.KinfoProc) Process {
	const stopped, zombie, exiting = 4, 5, 0x2000 // SSTOP, SZOMB, P_WEXIT
	proc := &record.Proc
	p := Process{
		PID: int(proc.P_pid), Parent: int(record.Eproc.Ppid), Group: int(record.Eproc.Pgid),
		User:  int(record.Eproc.Ucred.Uid),
		Name:  unix.ByteSliceToString(proc.P_comm[:]),
		Start: time.Unix(proc.P_starttime.Unix()),
	}
	switch {
	case proc.P_stat == zombie:
		p.State, p.Status = Zombie, syscall.WaitStatus(proc.P_xstat)
	case proc.P_flag&exiting != 0:
		p.State = Exiting
	case proc.P_stat == stopped:
		p.State, p.StopSignal = Stopped, syscall.Signal(proc.P_xstat)
	}
	if p.PID > 0 { // to getsid, the kernel's 0 means the caller
		if session, err := unix.Getsid(p.PID); err == nil {
			p.Session = session
		}
		p.UniqueID, p.ParentUniqueID = uniqueIDs(p.PID)
	}
	return p
}

// check fails unless p.PID still names p.
func (p Process) check() error {
	now, err := Find(p.PID)
	if err == nil && !now.Start.Equal(p.Start) {
		return fail("find", p.PID, unix.ESRCH)
	}
	return err
}

// Signal sends sig to the process. It checks the identity first, and an instant
// lies between the two steps.
func (p Process) Signal(sig syscall.Signal) error {
	if err := p.check(); err != nil {
		return err
	}
	return fail("signal", p.PID, unix.Kill(p.PID, sig))
}

// Wait blocks until the process has exited or ctx is done. It does not reap, and
// the process need not be a child. It may return while the state is still [Exiting].
func (p Process) Wait(ctx context.Context) error {
	return fail("wait for", p.PID, kqueue.AwaitExit(ctx, p.PID, p.check))
}

// Environ returns the environment with which the process last called exec, and
// any such strings that the kernel added for the loader. That needs the same user,
// or root. System Integrity Protection makes it empty for a restricted program.
func (p Process) Environ() ([]string, error) {
	area, err := unix.SysctlRaw("kern.procargs2", p.PID)
	if err := p.check(); err != nil { // whatever was read is another's
		return nil, err
	}
	if err != nil {
		return nil, fail("read the environment of", p.PID, err)
	}
	return parseEnviron(area), nil
}

// SignalGroup sends sig to a process group. The error matches [os.ErrProcessDone]
// if the group has no living member. Keep the group's leader unreaped, or its
// number may come to name another group.
func SignalGroup(group int, sig syscall.Signal) error {
	if group <= 1 {
		return fmt.Errorf("darwin: invalid process group ID %d", group)
	}
	err := unix.Kill(-group, sig)
	if errors.Is(err, unix.EPERM) && allDead(group) { // the kernel's answer for zombies, too
		err = unix.ESRCH
	}
	return fail("signal the group of", group, err)
}

func allDead(group int) bool {
	records, err := unix.SysctlKinfoProcSlice("kern.proc.pgrp", group)
	for i := range records {
		if describe(&records[i]).State < Exiting {
			return false
		}
	}
	return err == nil
}

func fail(op string, pid int, err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, unix.ESRCH) {
		err = os.ErrProcessDone
	}
	return fmt.Errorf("darwin: %s process %d: %w", op, pid, err)
}
