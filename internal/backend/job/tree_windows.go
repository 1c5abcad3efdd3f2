package job

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/contain/contain/internal/backend"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
	"github.com/contain/contain/windows"
)

// jobTree is the members of a Job Object.
type jobTree struct {
	job     windows.Job
	leader  *windows.Process
	flags   uint32        // with which the leader was created
	cpuTime time.Duration // its limit, or 0
	meter   *meter
	events  chan backend.Event
	tally   backend.Tally

	stop    context.CancelFunc
	closed  <-chan struct{}
	workers sync.WaitGroup

	mu     sync.Mutex
	doomed []*windows.Process // the members when they were told to stop, or killed
}

// Start launches the leader. Its error is a [wire.Failure] where the stage is known.
func Start(start *wire.Start, attr *syscall.ProcAttr) (_ backend.Tree, err error) {
	if start.Site.Job == nil {
		return nil, errors.New("the host sent no Job Object")
	}
	t := &jobTree{job: windows.Job(start.Site.Job.Fd()), flags: attr.Sys.CreationFlags, cpuTime: start.Limits.CPUTime, events: make(chan backend.Event, 8)}
	if t.meter, err = newMeter(t.job, t.events); err != nil {
		return nil, err
	}
	if t.leader, err = t.job.Start(start.Path, start.Args, attr); err != nil {
		t.meter.finish()
		if refused, ok := errors.AsType[*fs.PathError](err); ok {
			return nil, wire.Fail(wire.Executing, refused.Err)
		}
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	t.stop, t.closed = stop, ctx.Done()
	t.workers.Go(func() { t.meter.watch(ctx) })
	t.workers.Go(func() { t.follow(ctx) })
	return t, nil
}

func (t *jobTree) Leader() wire.Started {
	times, _ := t.leader.Times() // cannot fail on the creator's handle
	return wire.Started{PID: t.leader.PID, Birth: ticks(times.CreationTime)}
}

func (t *jobTree) Events() <-chan backend.Event { return t.events }

func (t *jobTree) HoldsEscapees() bool { return true }

// follow sends the leader's exit and then the job's emptiness. If a wait fails
// it says nothing, and whoever is left is killed or reported.
func (t *jobTree) follow(ctx context.Context) {
	if t.leader.Wait(ctx) != nil {
		return
	}
	exit := &wire.Exit{}
	exit.Status, _ = t.leader.Status() // neither can fail on the creator's handle
	exit.Usage, _ = t.leader.Times()
	t.meter.check(exit.Status.ExitCode != 0)
	if t.cpuTime > 0 && t.Sample(0).CPU >= t.cpuTime { // since the supervisor's last sample
		t.events <- backend.Event{Exceeded: report.CPUTime}
	}
	t.events <- backend.Event{Exited: exit}

	if t.job.Wait(ctx) != nil {
		return
	}
	t.mu.Lock()
	doomed := t.doomed
	t.mu.Unlock()
	for _, p := range doomed {
		if p.Wait(ctx) != nil {
			return
		}
	}
	t.events <- backend.Event{Empty: true}
}

// doom holds the members, which will leave the job a moment before they are dead.
func (t *jobTree) doom() {
	members, _ := t.job.Members() // the job's own emptiness is still awaited
	t.mu.Lock()
	defer t.mu.Unlock()
	t.doomed = append(t.doomed, members...)
}

// SignalLeader supports what [os.Process.Signal] does, and the test for existence.
func (t *jobTree) SignalLeader(sig syscall.Signal) error {
	switch {
	case t.leader.Exited():
		return os.ErrProcessDone
	case sig == 0:
		return nil
	case sig == syscall.SIGKILL:
		return t.leader.Kill()
	default:
		return syscall.EWINDOWS
	}
}

// Stop ignores failures: whoever was not reached is killed later. The host has
// refused a policy that singles out the leader.
func (t *jobTree) Stop(sig syscall.Signal, _ bool) {
	t.doom()
	if sig == syscall.SIGKILL {
		_ = t.job.Kill()
	} else {
		t.sendBreak()
	}
}

func (t *jobTree) Kill(round int) backend.Progress {
	if round == 0 {
		t.doom()
	}
	pids, _ := t.job.PIDs()
	_ = t.job.Kill()                   // a failure shows as survivors
	return t.tally.Left(len(pids) + 1) // only follow can tell that none is left
}

func (t *jobTree) Members(limit int) ([]report.Process, int) {
	return describe(t.job, t.leader.PID, limit)
}

func (t *jobTree) Sample(backend.Measures) wire.Sample {
	usage, _ := t.job.Usage() // the host has made sure of accounts, if it needs them
	return wire.Sample{CPU: usage.User + usage.System, IO: usage.Read + usage.Written}
}

// Close leaves the job's handle to the lease, which brought it.
func (t *jobTree) Close() (report.Usage, error) {
	t.stop()
	t.workers.Wait()
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range append(t.doomed, t.leader) {
		p.Close()
	}
	return t.meter.finish(), nil
}

// ticks returns a time, or a length of time, in units of 100 ns.
func ticks(t syscall.Filetime) uint64 { return uint64(t.HighDateTime)<<32 | uint64(t.LowDateTime) }
