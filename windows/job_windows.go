package windows

import (
	"context"
	"errors"
	"os"
	"runtime"
	"syscall"
	"time"
	"unsafe"

	sys "golang.org/x/sys/windows"
)

// pollInterval paces the wait for a member that cannot be waited for by handle.
const pollInterval = 5 * time.Millisecond

// firstRoom is how many members a job is first taken to have at most.
const firstRoom = 16

// killedStatus is the exit code of a killed process, as after [os.Process.Kill].
const killedStatus = 1

// A Job is a handle to a Job Object. Its methods may be called concurrently,
// but not beside or after Close.
type Job syscall.Handle

// NewJob returns an empty job, whose handle no process inherits.
func NewJob() (Job, error) {
	handle, err := sys.CreateJobObject(nil, nil)
	if err != nil {
		return 0, os.NewSyscallError("CreateJobObject", err)
	}
	j := Job(handle)
	var info sys.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	info.BasicLimitInformation.LimitFlags = sys.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	if err := set(j, sys.JobObjectExtendedLimitInformation, &info); err != nil {
		return 0, errors.Join(err, j.Close())
	}
	return j, nil
}

// Close closes the handle. If it was the last, the members are killed, but may
// not be dead yet when Close returns.
func (j Job) Close() error {
	return os.NewSyscallError("CloseHandle", sys.CloseHandle(sys.Handle(j)))
}

// PIDs lists the members, those of nested jobs included.
func (j Job) PIDs() ([]int, error) {
	// The list begins with two 32-bit counts, of the members and of those listed.
	const header = int(8 / unsafe.Sizeof(uintptr(0)))
	for room := firstRoom; ; room *= 4 {
		list := make([]uintptr, header+room)
		err := query(j, sys.JobObjectBasicProcessIdList, &list[0], len(list))
		counts := (*[2]uint32)(unsafe.Pointer(&list[0]))
		if errors.Is(err, sys.ERROR_MORE_DATA) || (err == nil && int(counts[1]) >= room) {
			continue
		} else if err != nil {
			return nil, err
		}
		pids := make([]int, counts[1])
		for i := range pids {
			pids[i] = int(list[header+i])
		}
		return pids, nil
	}
}

// Open returns a handle to the member with that ID. It fails with
// [os.ErrProcessDone] if there is none: the ID may have passed to a stranger.
func (j Job) Open(pid int) (*Process, error) {
	p, err := OpenProcess(pid)
	if err != nil {
		return nil, err
	}
	var member int32
	if ok, _, err := isProcessInJob.Call(uintptr(p.handle), uintptr(j), uintptr(unsafe.Pointer(&member))); ok == 0 {
		return nil, errors.Join(os.NewSyscallError("IsProcessInJob", err), p.Close())
	}
	if member == 0 {
		p.Close()
		return nil, os.ErrProcessDone
	}
	return p, nil
}

// Members returns handles to the members that can be opened. The caller closes them.
func (j Job) Members() ([]*Process, error) {
	pids, err := j.PIDs()
	return j.openAll(pids), err
}

func (j Job) openAll(pids []int) (members []*Process) {
	for _, pid := range pids {
		if p, err := j.Open(pid); err == nil {
			members = append(members, p)
		}
	}
	return members
}

// Kill begins to kill every member. Each exits with status 1.
func (j Job) Kill() error {
	return os.NewSyscallError("TerminateJobObject", sys.TerminateJobObject(sys.Handle(j), killedStatus))
}

// Wait waits until the job is empty, or ctx is done.
//
// A process leaves its job a moment before it has finished dying. To be sure of
// that too, take [Job.Members] before ending them, and wait for each.
func (j Job) Wait(ctx context.Context) error {
	// A job's handle is not signalled when it empties, and its messages can be lost.
	for {
		pids, err := j.PIDs()
		if err != nil || len(pids) == 0 {
			return err
		}
		waited := false
		for _, p := range j.openAll(pids) {
			if err == nil && !p.Exited() {
				waited, err = true, p.Wait(ctx)
			}
			p.Close()
		}
		if err == nil && !waited {
			time.Sleep(pollInterval)
			err = ctx.Err()
		}
		if err != nil {
			return err
		}
	}
}

var isProcessInJob = sys.NewLazySystemDLL("kernel32.dll").NewProc("IsProcessInJob")

// query fills count values, of which info is the first.
func query[T any](j Job, class int32, info *T, count int) error {
	var pinner runtime.Pinner // the wrapper takes a bare address
	pinner.Pin(info)
	defer pinner.Unpin()
	size := uint32(count) * uint32(unsafe.Sizeof(*info))
	err := sys.QueryInformationJobObject(sys.Handle(j), class, uintptr(unsafe.Pointer(info)), size, nil)
	return os.NewSyscallError("QueryInformationJobObject", err)
}

func set[T any](j Job, class uint32, info *T) error {
	var pinner runtime.Pinner
	pinner.Pin(info)
	defer pinner.Unpin()
	_, err := sys.SetInformationJobObject(sys.Handle(j), class, uintptr(unsafe.Pointer(info)), uint32(unsafe.Sizeof(*info)))
	return os.NewSyscallError("SetInformationJobObject", err)
}
