package tree

import (
	"context"
	"math"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/cgroup"
	"github.com/contain/contain/internal/idle"
	"github.com/contain/contain/internal/lease"
	"github.com/contain/contain/internal/procfs"
	"github.com/contain/contain/report"
	"github.com/contain/contain/subreaper"
)

const (
	// freezePatience bounds the wait for a process that the freezer cannot reach.
	freezePatience = 50 * time.Millisecond
	// sweepEvery is how many rounds of killing may rely on progress alone.
	sweepEvery = 4
)

var becomeSubreaper = sync.OnceValue(subreaper.Enable)

// adopted is the tree of a subreaper: every descendant of this process, and
// whatever else is in the workload's cgroup, if it has one.
type adopted struct {
	family
	leaf   cgroup.Group
	meter  *meter
	events chan Event

	reaped, reapedBefore atomic.Uint64
	fewest               int // that the cgroup has held since it was first killed
}

// Start launches the leader. Its error is a [lease.Failure] where the stage is known.
func Start(start *lease.Start, attr *syscall.ProcAttr) (Tree, error) {
	if start.Site.Backend == report.Pgroup {
		return startProcessGroup(start, attr)
	}
	if err := becomeSubreaper(); err != nil {
		return nil, err
	}
	t := &adopted{leaf: cgroup.Group(start.Site.Leaf), events: make(chan Event, 8)}
	t.family = family{root: os.Getpid(), group: cgroup.Group(start.Site.Cgroup)}
	t.meter = newMeter(start, &t.family, t.events)
	child, err := launch(start, attr)
	if err != nil {
		return nil, err
	}
	t.init = child.init
	// Nothing has been reaped yet, so the PID is still the leader's.
	t.leader, _ = procfs.ReadStat(child.leader)
	t.leader.PID = child.leader
	t.meter.watch()
	go t.reap(child.changes)
	return t, nil
}

func (t *adopted) Leader() lease.Started {
	return lease.Started{PID: t.leader.PID, Birth: t.leader.Start}
}

func (t *adopted) Events() <-chan Event { return t.events }

func (t *adopted) Guarantees() report.Guarantees {
	return report.Guarantees{EscapeesHeld: true, EndsWithHost: true, LimitsEnforced: t.meter.limited()}
}

// reap is the one owner of waiting in this process. If the leader is not our
// own child, its changes come through relayed.
func (t *adopted) reap(relayed <-chan subreaper.Change) {
	var relaying sync.WaitGroup
	if relayed != nil {
		relaying.Go(func() {
			for change := range relayed {
				t.leaderChanged(change)
			}
		})
	}
	leader := t.leader.PID
	for remaining := true; remaining; {
		subreaper.Wait()
		remaining = subreaper.Reap(func(change subreaper.Change) {
			ended := change.Status.Exited() || change.Status.Signaled()
			if ended {
				t.reaped.Add(1)
				t.meter.add(&change.Usage)
			}
			if change.PID == leader && relayed == nil {
				t.leaderChanged(change)
				if ended {
					leader = 0 // an orphan may be given the number
				}
			}
		})
	}
	relaying.Wait()
	// Having no children does not prove that the cgroup is empty.
	if t.group != "" {
		if populated, _ := t.group.Populated(); populated {
			_ = t.group.WaitEmpty(context.Background()) // if it is not, Close fails
		}
	}
	t.announceLimit() // it may have killed the last of those who outlived the leader
	t.events <- Event{Empty: true}
}

func (t *adopted) leaderChanged(change subreaper.Change) {
	event := leaderEvent(change.Status, change.Usage)
	if event.Exited != nil {
		t.announceLimit()
	}
	t.events <- event
}

func (t *adopted) announceLimit() {
	if limit := t.meter.exceeded(); limit != "" {
		t.events <- Event{Exceeded: limit}
	}
}

func (t *adopted) SignalLeader(sig syscall.Signal) error { return signal(t.leader, sig) }

// Stop ignores failures: whoever was not reached is killed or reported later.
func (t *adopted) Stop(sig syscall.Signal, leaderOnly bool) {
	if t.group != "" {
		defer t.group.Thaw() //nolint:errcheck // it may have been paused, too
	}
	if leaderOnly {
		_ = signal(t.leader, sig, unix.SIGCONT)
		return
	}
	if t.group != "" { // so that no fork falls between the list and the signal
		ctx, cancel := context.WithTimeout(context.Background(), freezePatience)
		_ = t.group.Freeze(ctx)
		cancel()
	}
	// The list comes first, so that what a handler starts is left to run.
	for _, member := range slices.Collect(t.members()) {
		_ = signal(member, sig, unix.SIGCONT)
	}
}

func (t *adopted) Kill(round int) (progress bool) {
	reaped := t.reaped.Load()
	progress = t.reapedBefore.Swap(reaped) != reaped
	// A sweep is dear, and while processes are dying it would mostly meet those.
	if t.group != "" && t.group.Kill() == nil && t.draining(round) {
		return true
	}
	if !progress || round%sweepEvery == 0 {
		t.kill()
	}
	return progress
}

// draining reports whether the kill of the cgroup is still taking effect. That
// shows in its population first: thousands of dying processes starve their reaper.
func (t *adopted) draining(round int) bool {
	if round == 0 {
		t.fewest = math.MaxInt
		return true
	}
	left, before := len(t.inGroup()), t.fewest
	t.fewest = min(left, before)
	return left > 0 && left < before
}

func (t *adopted) Sample() idle.Sample {
	sample := idle.Sample{CPU: t.meter.cpuTime()}
	for member := range t.members() {
		sample.IO += procfs.Transferred(member.PID)
	}
	if t.group != "" {
		events, _ := t.group.Counters("cgroup.events")
		sample.Paused = events["frozen"] != 0
	}
	return sample
}

func (t *adopted) Close() (report.Usage, error) {
	usage := t.meter.finish()
	if t.group == "" {
		return usage, nil
	}
	_ = t.leaf.Remove() // which saves listing the group; a failure recurs below
	return usage, t.group.Remove()
}

// Suspended reports whether the leader is stopped by a signal.
func Suspended(leader lease.Started) bool {
	stat, err := procfs.ReadStat(leader.PID)
	return err == nil && stat.Start == leader.Birth && stat.State == 'T'
}

// Disclaim removes what a host claimed for a workload that has ended or never began.
func Disclaim(claim lease.Claim) error {
	if claim.Cgroup == "" {
		return nil
	}
	return cgroup.Group(claim.Cgroup).Remove()
}
