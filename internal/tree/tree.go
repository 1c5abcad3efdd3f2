// Package tree holds a workload's processes. Each back end is one [Tree]; how
// and when they end is decided elsewhere.
package tree

import (
	"slices"
	"syscall"

	"github.com/contain/contain/internal/idle"
	"github.com/contain/contain/internal/lease"
	"github.com/contain/contain/report"
)

// A Tree is the processes of one workload. Its methods are for one goroutine.
type Tree interface {
	Leader() lease.Started
	Events() <-chan Event
	Guarantees() report.Guarantees

	// SignalLeader fails with ESRCH or [os.ErrProcessDone] once the leader has gone.
	SignalLeader(syscall.Signal) error
	// Stop sends sig once, to the leader or to everyone, and makes sure that
	// they are running and so can act on it.
	Stop(sig syscall.Signal, leaderOnly bool)
	// Kill makes one attempt, counted from 0, to kill everyone, and reports
	// whether any process has died since the one before.
	Kill(round int) (progress bool)

	// Members describes at most limit living processes, parents first, and counts them all.
	Members(limit int) (listed []report.Process, count int)
	// Sample reads the counters that tell a working tree from an idle one.
	Sample() idle.Sample

	// Close measures what the tree used, and removes what held it.
	Close() (report.Usage, error)
}

// An Event is news from a [Tree]. Exactly one field is set.
type Event struct {
	Exited    *lease.Exit    // the leader
	Suspended syscall.Signal // the leader
	Resumed   bool           // the leader

	// Exceeded names a limit that ends the workload. If the limit is what killed
	// the leader, this comes before Exited.
	Exceeded report.Reason

	// Empty says that every process is dead and reaped. It is the last event.
	Empty bool
}

// Remains is what a host found when it ended a tree whose supervisor had died.
type Remains struct {
	Leftovers, Survivors         []report.Process
	LeftoverCount, SurvivorCount int
}

// WithoutLeader turns a list of members, which should have room for one more
// than a report holds, into a report's list of leftovers.
func WithoutLeader(members []report.Process, count, leader int) ([]report.Process, int) {
	if i := slices.IndexFunc(members, func(p report.Process) bool { return p.PID == leader }); i >= 0 {
		members, count = slices.Concat(members[:i], members[i+1:]), count-1
	}
	return members[:min(len(members), report.MaxListed)], count
}
