package proc

import (
	"context"
	"errors"
	"os"
	"strings"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sys/kqueue"
)

// A record is the beginning of sys/user.h's struct kinfo_proc. Go's int is C's long.
type record struct {
	size                           int32
	_                              int32
	_                              [8]uintptr
	pid, parent, group, _, session int32
	_                              [41]int32 // ki_tsid to ki_groups
	_, resident                    int       // pages
	_                              [4]int    // ki_swrss to ki_ssize
	_                              [6]int32  // ki_xstat to ki_cow
	runtime                        uint64    // microseconds
	start, childTime               unix.Timeval
	_                              [2]int
	_                              int32
	state                          int8
	_                              [58]byte // ki_nice to ki_lockname
	name                           [20]byte
	_                              [85]byte  // ki_emul to ki_sparestrings
	_                              [14]int32 // ki_spareints to ki_pri
	usage                          unix.Rusage
}

func records(name string, args ...int) (list []record, err error) {
	data, err := unix.SysctlRaw(name, args...)
	for errors.Is(err, unix.ENOMEM) { // the table has grown
		data, err = unix.SysctlRaw(name, args...)
	}
	for len(data) > 0 {
		var r record
		copy(unsafe.Slice((*byte)(unsafe.Pointer(&r)), unsafe.Sizeof(r)), data)
		if int(r.size) < int(unsafe.Sizeof(r)) || int(r.size) > len(data) {
			return nil, errors.New("sysctl " + name + ": the records have an unknown layout")
		}
		list, data = append(list, r), data[r.size:]
	}
	return list, done(err)
}

// read describes processes. The kernel adds the boot time to each start time, and
// that moves when the clock is set, so it is taken off again.
func read(name string, args ...int) ([]Info, error) {
	for {
		before, err := unix.SysctlTimeval("kern.boottime")
		if err != nil {
			return nil, err
		}
		found, err := records(name, args...)
		if after, _ := unix.SysctlTimeval("kern.boottime"); after != nil && *after != *before {
			continue
		}
		list := make([]Info, len(found))
		for i, r := range found {
			list[i] = Info{
				ID:     ID{PID: int(r.pid), Birth: uint64(r.start.Nano() - before.Nano())},
				Parent: int(r.parent), Group: int(r.group), Session: int(r.session),
				Name: unix.ByteSliceToString(r.name[:]), State: stateOf(r.state),
			}
		}
		return list, err
	}
}

func stateOf(state int8) State {
	const running, stopped, zombie = 2, 4, 5 // SRUN, SSTOP, SZOMB
	switch state {
	case running:
		return Running
	case stopped:
		return Stopped
	case zombie:
		return Zombie
	default:
		return Sleeping
	}
}

// List reads the process table.
func List() (Table, error) {
	list, err := read("kern.proc.proc")
	return tableOf(list), err
}

// Find reads the process that pid names now.
func Find(pid int) (Info, error) {
	list, err := read("kern.proc.pid", pid)
	if err != nil {
		return Info{}, err
	}
	if len(list) == 0 {
		return Info{}, os.ErrProcessDone
	}
	return list[0], nil
}

func (id ID) check() error {
	if !id.Alive() {
		return os.ErrProcessDone
	}
	return nil
}

// Signal sends sig to the process.
func (id ID) Signal(sig syscall.Signal) error {
	if err := id.check(); err != nil {
		return err
	}
	return done(unix.Kill(id.PID, sig))
}

// Wait blocks until the process is exiting or ctx is done.
func (id ID) Wait(ctx context.Context) error { return kqueue.AwaitExit(ctx, id.PID, id.check) }

// Environ returns the environment with which the process last called exec.
func (id ID) Environ() ([]string, error) {
	data, err := unix.SysctlRaw("kern.proc.env", id.PID)
	if errors.Is(err, unix.EBUSY) {
		return nil, ErrUnsettled
	}
	return strings.Split(string(data), "\x00"), errors.Join(err, id.check())
}

// Usage is zero for a process that cannot be measured.
func (id ID) Usage() Usage {
	found, _ := records("kern.proc.pid", id.PID)
	if len(found) == 0 {
		return Usage{}
	}
	r := &found[0]
	return Usage{
		CPU: time.Duration(r.runtime)*time.Microsecond + time.Duration(r.childTime.Nano()),
		IO:  uint64(r.usage.Inblock + r.usage.Oublock),

		OwnCPU: time.Duration(r.runtime) * time.Microsecond,
		Memory: uint64(r.resident) * uint64(unix.Getpagesize()),
	}
}

// Peek returns the state of a child.
func Peek(pid int) (child Child, err error) {
	// To this system, wait4 always means WEXITED.
	found, err := syscall.Wait4(pid, &child.Status, unix.WNOHANG|unix.WNOWAIT|unix.WUNTRACED, &child.Usage)
	switch {
	case err != nil || found == 0:
		return Child{}, err
	case child.Status.Exited() || child.Status.Signaled():
		child.Exited = true
		return child, nil
	default: // StopSignal would take SIGSTOP for a continuation
		return Child{StopSignal: syscall.Signal(child.Status >> 8)}, nil
	}
}

func readArgs(pid, _ int) []string {
	data, err := unix.SysctlRaw("kern.proc.args", pid)
	if err != nil || len(data) == 0 {
		return nil
	}
	return strings.Split(strings.TrimRight(string(data), "\x00"), "\x00")
}
