package cgroup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/pidfd"
)

const (
	// batch is how many pidfds Signal holds at once.
	batch = 256
	// killInterval is how long Destroy lets one round of killing work.
	killInterval = 50 * time.Millisecond
)

// killFile is a variable so that a test can take it away.
var killFile = "cgroup.kill"

// Signal sends sig to each process in the group, and to no successor of one.
// A process forked meanwhile can be missed.
func (g Group) Signal(sig syscall.Signal) error {
	pids, err := g.PIDs()
	for some := range slices.Chunk(pids, batch) {
		if failure := g.signal(some, sig); err == nil {
			err = failure
		}
	}
	return err
}

func (g Group) signal(pids []int, sig syscall.Signal) (err error) {
	note := func(failure error) {
		if err == nil && !errors.Is(failure, os.ErrProcessDone) {
			err = failure
		}
	}
	handles := map[int]*pidfd.Process{}
	for _, pid := range slices.Compact(slices.Sorted(slices.Values(pids))) {
		handle, failure := pidfd.Open(pid)
		note(failure)
		if failure == nil {
			defer handle.Close()
			handles[pid] = handle
		}
	}
	// A PID that is listed again with its handle open is still a member's.
	members, failure := g.PIDs()
	note(failure)
	for _, pid := range members {
		if handle, ok := handles[pid]; ok {
			note(handle.Signal(sig))
			delete(handles, pid)
		}
	}
	return err
}

// Kill sends SIGKILL to every process in the group, whoever owns it, and does not
// wait. Without cgroup.kill (before Linux 5.14) it signals them one by one, and
// reaches only the caller's own. Either way some kernels let a process slip
// through; [Group.Destroy] does not.
func (g Group) Kill() error {
	if g.write(killFile, "1") == nil {
		return nil
	}
	// The freezer, where there is one, stops forks from outrunning the signals. So does a limit, which stays.
	if g.IsV1() {
		_ = g.write("pids.max", "0")
	}
	if g.write("cgroup.freeze", "1") == nil {
		defer g.Thaw() //nolint:errcheck // SIGKILL works on the frozen too
	}
	if err := g.Signal(unix.SIGKILL); !removed(err) {
		return err
	}
	return nil
}

// Destroy kills until the group is empty, and removes it. It gives up when ctx
// is done. It reaps nothing.
func (g Group) Destroy(ctx context.Context) error {
	for round := 0; ; round++ {
		if g.Remove() == nil {
			return nil
		}
		if populated, err := g.Populated(); err != nil {
			return err
		} else if !populated {
			return g.Remove()
		}
		if ctx.Err() != nil {
			return fmt.Errorf("cgroup %s still has processes: %w", g, ctx.Err())
		}
		// The next round sees whatever these fail to do.
		_ = g.Kill()
		if round > 0 { // cgroup.kill can miss a process whose main thread has exited
			_ = g.Signal(unix.SIGKILL)
		}
		brief, cancel := context.WithTimeout(ctx, killInterval)
		_ = g.WaitEmpty(brief)
		cancel()
	}
}
