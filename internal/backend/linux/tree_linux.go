package linux

import (
	"cmp"
	"context"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/cgroup"
	"github.com/contain/contain/internal/backend"
	"github.com/contain/contain/internal/private"
	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/sys/reserve"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
	"github.com/contain/contain/subreaper"
)

const (
	// Prefix begins the name of every workload's cgroup.
	Prefix = "contain-"
	// Mark is the extended attribute of such a cgroup. It is set under the cgroup's
	// flock, so one that is marked and not locked has lost both of its owners.
	Mark = "user.contain"
)

const (
	// freezePatience bounds the wait for a process that the freezer cannot reach.
	freezePatience = 50 * time.Millisecond
	// sweepEvery is how many rounds of killing may rely on progress alone.
	sweepEvery = 4
	// retryPause separates attempts to read a cgroup that could not be read.
	retryPause = 100 * time.Millisecond
)

var adopting bool

// AdoptOrphans makes this process the parent of its descendants' orphans, or ends that.
func AdoptOrphans(wanted bool) (err error) {
	switch {
	case wanted && !adopting:
		err = subreaper.Enable()
	case !wanted && adopting:
		err = os.NewSyscallError("prctl", unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0))
	}
	if err == nil {
		adopting = wanted
	}
	return err
}

// A tree is every descendant of this process, and whatever else is in the
// workload's cgroup, if it has one.
type tree struct {
	family
	leaf       cgroup.Group
	holder     *private.Holder // or nil
	meter      meter
	lateSignal lateSignal
	filters    filterState
	events     chan backend.Event
	unwatch    context.CancelFunc
	reaped     atomic.Uint64
	exempt     sync.Map // the PIDs of children whose usage is not the workload's
	credited   uint64   // reaped, at the last round of killing
	tally      backend.Tally

	killingSince time.Time
	step         []procfs.Stat                  // that StopStep has signalled
	exposed      map[int]uint64                 // the start of each member that ExposeStep has seen
	beforeKill   atomic.Pointer[map[int]uint64] // the last of those lists that no kill for memory had preceded

	childless atomic.Pointer[chan struct{}] // set once only companions are left; closed when they are reaped
}

// Start launches the leader, in a process that adopts orphans. Its error is a
// [wire.Failure] where the stage is known.
func Start(start *wire.Start, attr *syscall.ProcAttr) (backend.Tree, error) {
	v1 := newV1Meter(start.Site.V1)
	if err := v1.listen(); err != nil {
		return nil, err
	}
	holder, companions, err := startCompanions(start, attr)
	if err != nil {
		v1.close()
		return nil, err
	}
	launcher := newLauncher(start)
	child, err := launch(start, attr, holder)
	if err != nil {
		companions.Discard()
		holder.Close()
		// A holder leaves us the children that could not execute, and a leader that it did not live to tell of.
		backend.Kill(context.Background(), Remains("", wire.Started{}, &Adopter{}).Kill)
		v1.close()
		return nil, err
	}
	holder.Launched()
	t := &tree{leaf: cgroup.Group(start.Site.Leaf), events: make(chan backend.Event, 8)}
	// Nothing has been reaped yet, so the PID is still the leader's.
	leader := procfs.Look(child.Leader, cmp.Or(child.Init, os.Getpid()))
	t.family = family{root: os.Getpid(), group: cgroup.Group(start.Site.Cgroup), leader: leader, init: child.Init}
	t.companions, t.launcher, t.holder = companions, launcher, holder
	t.filters.noteInput(attr.Files)
	launcher.open(t, &child)
	t.meter.family, t.meter.limited, t.meter.v1 = &t.family, start.Limits.Resources, v1
	if t.meter.restarts = start.Service != nil; t.meter.restarts && t.meter.limited {
		_ = procfs.WriteFile(t.group.File("memory.oom.group"), "0") // the file is missing without the controller
	}
	var ctx context.Context
	if ctx, t.unwatch = context.WithCancel(context.Background()); t.meter.limited {
		go t.watchMemory(ctx)
	}
	reserve.Go(func() {
		awaitGate(start.Step)
		t.reap(child.Changes)
	})
	if t.canFreeze() {
		return freezable{t}, nil
	}
	return t, nil
}

func (t *tree) canFreeze() bool { return t.group != "" && t.group != t.meter.v1.pids }

// A freezable is a tree with a cgroup of version 2.
type freezable struct{ *tree }

func (t freezable) Freeze(ctx context.Context) error { return t.group.Freeze(ctx) }
func (t freezable) Thaw() error                      { return t.group.Thaw() }

func (t *tree) Leader() wire.Started { return wire.Started{PID: t.leader.PID, Birth: t.leader.Start} }

func (t *tree) Events() <-chan backend.Event { return t.events }

func (t *tree) HoldsEscapees() bool { return true }

// reap is the one owner of waiting in this process. If the leader is not our
// own child, its changes come through relayed.
func (t *tree) reap(relayed <-chan subreaper.Change) {
	var relaying sync.WaitGroup
	if relayed != nil {
		relaying.Go(func() {
			for change := range relayed {
				t.leaderChanged(change)
			}
		})
	}
	leader := t.leader.PID
	collect := func(change subreaper.Change) {
		if t.companions.Changed(change.PID, change.Status) {
			return
		}
		t.launcher.childChanged(change)
		ended := change.Status.Exited() || change.Status.Signaled()
		if ended {
			t.reaped.Add(1)
			if _, exempt := t.exempt.LoadAndDelete(change.PID); !exempt {
				t.meter.add(&change.Usage)
			}
		}
		if change.PID == leader && relayed == nil {
			t.leaderChanged(change)
			if ended {
				leader = 0 // an orphan may be given the number
			}
		}
	}
	for {
		reaping.Lock()
		remaining := subreaper.Reap(collect)
		reaping.Unlock()
		t.lateSignal.follow(&t.family)
		if remaining && !t.onlyCompanions() {
			subreaper.Wait()
		} else if !t.launcher.awaitGuest() {
			if remaining {
				t.reapRest(collect)
			}
			break
		}
	}
	relaying.Wait()
	for !t.groupEmpty() { // which having no children does not prove
		if t.group.WaitEmpty(context.Background()) != nil {
			time.Sleep(retryPause)
		}
	}
	t.announceLimit() // it may have killed the last of those who outlived the leader
	t.events <- backend.Event{Empty: true}
}

func (t *tree) leaderChanged(change subreaper.Change) {
	switch status := change.Status; {
	case status.Exited() || status.Signaled():
		t.announceLimit()
		t.events <- backend.Event{Exited: &wire.Exit{Status: status, Usage: change.Usage, Unknown: t.launcher.leaderExited(status)}}
	case status.Stopped():
		t.events <- backend.Event{Suspended: status.StopSignal()}
	default:
		t.events <- backend.Event{Resumed: true}
	}
}

func (t *tree) announceLimit() {
	if t.outOfMemory() {
		t.events <- backend.Event{Exceeded: report.OOM}
	}
}

func (t *tree) SignalLeader(sig syscall.Signal) error {
	if t.launcher != nil && t.launcher.start.Empty {
		return errNoLeader
	}
	return t.signal(t.leader, sig)
}

// Stop ignores failures: whoever was not reached is killed or reported later.
func (t *tree) Stop(sig syscall.Signal, leaderOnly bool) {
	if t.group != "" {
		defer t.group.Thaw() //nolint:errcheck // it may have been paused, too
	}
	defer t.launcher.stopping(!leaderOnly)
	if leaderOnly {
		_ = t.signal(t.leader, sig, unix.SIGCONT)
		return
	}
	if t.group != "" { // so that no fork falls between the list and the signal
		ctx, cancel := context.WithTimeout(context.Background(), freezePatience)
		_ = t.group.Freeze(ctx)
		cancel()
	}
	// The list comes first, so that what a handler starts is left to run.
	members := slices.Collect(t.members())
	if !t.canFreeze() {
		t.lateSignal.begin(sig, members)
	}
	t.stopMembers(members, sig)
}

func (t *tree) Kill(round int) (progress backend.Progress) {
	if t.killAroundSupervisors(round) {
		return backend.Dying
	}
	if reaped := t.reaped.Load(); reaped != t.credited {
		t.credited, progress = reaped, backend.Dying
	}
	// A sweep is dear, and while the kill of the cgroup is taking effect it would mostly
	// meet the dying. That shows in the population first: they starve their reaper.
	if t.group != "" && t.group.Kill() == nil && (round == 0 || t.tally.Left(len(t.inGroup())) == backend.Dying) {
		return backend.Dying
	}
	if progress == backend.Stalled || round%sweepEvery == 0 {
		t.lateSignal.begin(unix.SIGKILL, t.kill())
		t.lateSignal.follow(&t.family)
	}
	return progress
}

func (t *tree) Sample(more backend.Measures) wire.Sample { return t.meter.sample(more) }

func (t *tree) Usage() report.Usage { return t.meter.usage() }

func (t *tree) Close() (report.Usage, error) {
	t.unwatch()
	t.launcher.close()
	t.holder.Close()
	defer t.meter.v1.close()
	return t.meter.usage(), t.removeGroup()
}

func (t *tree) removeGroup() error {
	if t.group == "" {
		return nil
	}
	t.meter.v1.noteKills()
	_ = t.leaf.Remove() // which saves listing the group; a failure recurs below
	return t.group.Remove()
}
