//go:build unix

package pgroup

import (
	"context"
	"errors"
	"os"
	ossignal "os/signal"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/backend"
	"github.com/contain/contain/internal/sys/proc"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

const (
	// resumeInterval is how often a stopped leader is looked at. macOS sends no
	// SIGCHLD when a child is continued.
	resumeInterval = 250 * time.Millisecond
	// reapPatience is how long init is given to reap the dead.
	reapPatience = 100 * time.Millisecond
	// slowestLook bounds the pause between looks at what no event covers.
	slowestLook = 100 * time.Millisecond
)

// A processGroup is the tree of a parent that cannot adopt orphans. Its leader
// stays unreaped until Close, so that neither its PID nor the group of that number
// can become a stranger's. A leader in the host's group has no such group.
type processGroup struct {
	leader proc.ID
	census *census
	events chan backend.Event

	cancel context.CancelFunc
	done   chan struct{} // closed when follow has returned
	exit   *wire.Exit    // follow's, until then

	mu     sync.Mutex
	reaped bool // the leader's number may be another's

	killing atomic.Bool
	// unmeasured is set if a process may have died without the leader waiting for it.
	unmeasured atomic.Bool
	// victims were alive at the last Kill.
	victims []proc.Info
}

// Start launches the leader. Its error is a [wire.Failure] where the stage is known.
func Start(start *wire.Start, attr *syscall.ProcAttr) (backend.Tree, error) {
	if self, err := proc.Find(os.Getpid()); err != nil || self.Parent != os.Getppid() {
		return nil, errors.New("the process table is missing, or belongs to another PID namespace")
	}
	session, _ := unix.Getsid(0)
	attr.Env = marked(attr.Env, start.Site.Mark)
	pid, err := backend.Execute(start, attr, syscall.ForkExec)
	if err != nil {
		return nil, err
	}
	leader, _ := proc.Find(pid) // only a set-ID program can be hidden from its parent
	leader.PID = pid
	t := &processGroup{
		leader: leader.ID, census: newCensus(leader.ID, start.Site.Mark, session),
		events: make(chan backend.Event, 8), done: make(chan struct{}),
	}
	t.census.OwnSession = start.Inheritance.HoldTerminal
	var ctx context.Context
	ctx, t.cancel = context.WithCancel(context.Background())
	go t.follow(ctx)
	return t, nil
}

func (t *processGroup) Leader() wire.Started {
	return wire.Started{PID: t.leader.PID, Birth: t.leader.Birth}
}

func (t *processGroup) Events() <-chan backend.Event { return t.events }

func (t *processGroup) HoldsEscapees() bool { return false }

func (t *processGroup) follow(ctx context.Context) {
	defer close(t.done)
	if t.exit = t.followLeader(ctx); t.exit == nil {
		return
	}
	t.send(ctx, backend.Event{Exited: t.exit})
	if t.awaitEmpty(ctx) {
		awaitReaping(t.census, t.leader)
		t.send(ctx, backend.Event{Empty: true})
	}
}

func (t *processGroup) send(ctx context.Context, event backend.Event) {
	select {
	case t.events <- event:
	case <-ctx.Done():
	}
}

// followLeader reports the leader's stops, and returns its exit. It returns nil
// if ctx is done first.
func (t *processGroup) followLeader(ctx context.Context) *wire.Exit {
	changed := make(chan os.Signal, 1)
	ossignal.Notify(changed, unix.SIGCHLD)
	defer ossignal.Stop(changed)
	for stopped, news := false, true; ; {
		child, err := proc.Peek(t.leader.PID)
		switch {
		case child.Exited:
			return &wire.Exit{Status: child.Status, Usage: child.Usage}
		case child.StopSignal != 0 && (news || !stopped) && !t.killing.Load(): // Kill stops it first
			t.send(ctx, backend.Event{Suspended: child.StopSignal})
		case child.StopSignal == 0 && stopped:
			t.send(ctx, backend.Event{Resumed: true})
		}
		var later <-chan time.Time
		if stopped = child.StopSignal != 0; stopped || err != nil {
			later = time.After(resumeInterval)
		}
		select {
		case <-changed:
			news = true
		case <-later:
			news = false
		case <-ctx.Done():
			return nil
		}
	}
}

// awaitEmpty reports whether a count has found nobody before ctx was done.
func (t *processGroup) awaitEmpty(ctx context.Context) bool {
	for pause := time.Millisecond; ctx.Err() == nil; pause = min(2*pause, slowestLook) {
		members, err := t.census.Take()
		if err == nil && len(members) == 0 {
			return true
		}
		t.unmeasured.Store(true)
		began := time.Now()
		for _, member := range members {
			_ = member.Wait(ctx) // if it cannot be watched, it is polled
		}
		time.Sleep(pause - time.Since(began))
	}
	return false
}

// awaitReaping gives init a moment for the dead, which it may never use.
func awaitReaping(c *census, except proc.ID) {
	deadline := time.Now().Add(reapPatience)
	for _, id := range c.Known() {
		for id != except && time.Now().Before(deadline) {
			if _, there := id.Refresh(); !there {
				break
			}
			time.Sleep(time.Millisecond)
		}
	}
}

func (t *processGroup) SignalLeader(sig syscall.Signal) error { return t.byNumber(unix.Kill, sig) }

// byNumber signals the leader or its group, unless Close has overtaken a slow caller.
func (t *processGroup) byNumber(send func(int, syscall.Signal) error, sig syscall.Signal) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.reaped {
		return os.ErrProcessDone
	}
	return send(t.leader.PID, sig)
}

// Stop ignores failures: whoever was not reached is killed or reported later.
func (t *processGroup) Stop(sig syscall.Signal, leaderOnly bool) {
	// The count comes first, while the parents live and before any handler starts a process.
	members, _ := t.census.Take()
	// A parent's death orphans its group, and the kernel hangs up on such a group
	// if any of it is stopped. Continuing those afterwards would be too late.
	for _, member := range members {
		if member.State == proc.Stopped {
			_ = member.Signal(unix.SIGCONT)
		}
	}
	for _, sig := range []syscall.Signal{sig, unix.SIGCONT} {
		if leaderOnly {
			_ = t.SignalLeader(sig)
			continue
		}
		_ = t.byNumber(proc.SignalGroup, sig)
		for _, member := range members {
			if member.Group != t.leader.PID {
				_ = member.Signal(sig)
			}
		}
	}
	t.noteOthers(members)
}

func (t *processGroup) Kill(int) (progress backend.Progress) {
	t.killing.Store(true)
	if slices.ContainsFunc(t.victims, func(p proc.Info) bool { return !p.Alive() }) {
		progress = backend.Dying
	}
	// No fork escapes a signal to the group. Whoever is not reached is found again.
	_ = t.byNumber(proc.SignalGroup, unix.SIGSTOP)
	t.victims, _ = t.census.Kill()
	_ = t.byNumber(proc.SignalGroup, unix.SIGKILL)
	_ = t.SignalLeader(unix.SIGKILL)
	t.noteOthers(t.victims)
	return progress
}

func (t *processGroup) noteOthers(ended []proc.Info) {
	if slices.ContainsFunc(ended, func(p proc.Info) bool { return p.ID != t.leader }) {
		t.unmeasured.Store(true)
	}
}

func (t *processGroup) Members(limit int) ([]report.Process, int) {
	return describe(t.census, t.leader, limit)
}

func describe(c *census, leaderID proc.ID, limit int) (listed []report.Process, count int) {
	members, _ := c.Take() // part of the list is better than none
	leader, there := leaderID.Refresh()
	if !there {
		leader = proc.Info{Group: leaderID.PID, State: proc.Zombie}
	}
	isMember := map[int]bool{}
	for _, p := range members[:min(len(members), limit)] {
		isMember[p.PID] = true
		orphaned := leader.State != proc.Zombie && !isMember[p.Parent]
		listed = append(listed, report.Process{
			PID: p.PID, Name: p.Name, Parent: p.Parent, State: report.State(p.State),
			Escaped: p.ID != leaderID && (p.Group != leader.Group || orphaned),
		})
	}
	addDetails(listed)
	return listed, len(members)
}

func (t *processGroup) Sample(more backend.Measures) (sample wire.Sample) {
	members, _ := t.census.Take()
	for _, member := range members {
		usage := member.Usage()
		sample.CPU += usage.CPU
		sample.IO += usage.IO
	}
	if more&backend.Memory != 0 {
		sample.Memory = memoryOf(members)
	}
	return sample
}

// Close reaps the leader, and completes the Exit that was sent for it.
func (t *processGroup) Close() (report.Usage, error) {
	t.cancel()
	<-t.done
	_ = t.byNumber(proc.SignalGroup, unix.SIGKILL) // for a member that the process table hides
	t.mu.Lock()
	defer t.mu.Unlock()
	t.reaped = true
	var usage syscall.Rusage
	if pid, _ := syscall.Wait4(t.leader.PID, nil, unix.WNOHANG, &usage); pid != t.leader.PID || t.exit == nil {
		return report.Usage{}, nil // it is a survivor
	}
	if t.exit.Usage = usage; t.unmeasured.Load() {
		return report.Usage{}, nil
	}
	largest := uint64(usage.Maxrss)
	if runtime.GOOS != "darwin" { // which alone counts bytes
		largest <<= 10
	}
	return report.Usage{
		MaxRSS:    &largest,
		CPUUser:   &report.Duration{Duration: time.Duration(usage.Utime.Nano())},
		CPUSystem: &report.Duration{Duration: time.Duration(usage.Stime.Nano())},
	}, nil
}
