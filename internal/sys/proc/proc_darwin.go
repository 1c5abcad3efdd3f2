package proc

import (
	"context"
	"encoding/binary"
	"errors"
	"os"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/darwin"
)

// List reads the process table.
func List() (Table, error) {
	all, err := darwin.List()
	list := make([]Info, len(all))
	for i, p := range all {
		list[i] = describe(p)
	}
	return tableOf(list), err
}

// Find reads the process that pid names now.
func Find(pid int) (Info, error) {
	p, err := darwin.Find(pid)
	if err != nil {
		return Info{}, err
	}
	return describe(p), nil
}

func describe(p darwin.Process) Info {
	info := Info{
		ID:     ID{PID: p.PID, Birth: uint64(p.Start.UnixMicro())},
		Parent: p.Parent, Group: p.Group, Session: p.Session, Name: p.Name,
		Serial: p.UniqueID, ParentSerial: p.ParentUniqueID,
	}
	switch p.State {
	case darwin.Stopped:
		info.State = Stopped
	case darwin.Zombie:
		info.State = Zombie
	case darwin.Active, darwin.Exiting:
	}
	return info
}

func (id ID) native() darwin.Process {
	return darwin.Process{PID: id.PID, Start: time.UnixMicro(int64(id.Birth))}
}

// Signal sends sig to the process.
func (id ID) Signal(sig syscall.Signal) error { return id.native().Signal(sig) }

// Wait blocks until the process is exiting or ctx is done.
func (id ID) Wait(ctx context.Context) error { return id.native().Wait(ctx) }

// Environ returns the environment with which the process last called exec.
func (id ID) Environ() ([]string, error) {
	env, err := id.native().Environ()
	if errors.Is(err, syscall.EINVAL) || errors.Is(err, syscall.EIO) { // EINVAL is a denial, too
		if now, gone := darwin.Find(id.PID); gone == nil && now.State == darwin.Active && now.User == os.Geteuid() {
			return nil, ErrUnsettled
		}
	}
	return env, err
}

// Usage is zero for a process that cannot be measured.
func (id ID) Usage() Usage {
	usage, _ := id.native().Usage()
	return Usage{CPU: usage.User + usage.System, IO: usage.Read + usage.Written, OwnCPU: usage.OwnCPU, Memory: usage.Footprint}
}

// SignalGroup sends sig to a process group.
func SignalGroup(group int, sig syscall.Signal) error { return darwin.SignalGroup(group, sig) }

// Peek returns the state of a child.
func Peek(pid int) (Child, error) {
	p, err := darwin.Find(pid)
	if err != nil || p.State != darwin.Zombie {
		return Child{StopSignal: p.StopSignal}, err
	}
	usage, _ := p.Usage() // withheld if it has become another user's
	return Child{Exited: true, Status: p.Status, Usage: syscall.Rusage{
		Utime: syscall.NsecToTimeval(usage.User.Nanoseconds()),
		Stime: syscall.NsecToTimeval(usage.System.Nanoseconds()),
	}}, nil
}

// readArgs parses the number of arguments, the executable's path, padding and the arguments.
func readArgs(pid, _ int) []string {
	const countSize = 4
	area, err := unix.SysctlRaw("kern.procargs2", pid)
	if err != nil || len(area) < countSize {
		return nil
	}
	_, rest, _ := strings.Cut(string(area[countSize:]), "\x00")
	texts := strings.Split(strings.TrimLeft(rest, "\x00"), "\x00")
	return texts[:min(len(texts), int(binary.NativeEndian.Uint32(area)))]
}
