// Package backend holds a workload's processes. Each back end, in a package
// beneath this one, is one [Tree]; when they end is decided elsewhere.
package backend

import (
	"context"
	"slices"
	"syscall"

	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// Remains are processes that can be listed and killed.
type Remains interface {
	// Members describes at most limit living processes, parents first, and counts them all.
	Members(limit int) (listed []report.Process, count int)
	// Kill makes one attempt, counted from 0, to kill everyone. Only [Kill] calls it.
	Kill(round int) Progress
}

// A Tree is the processes of one workload. Its methods may walk the process
// table, and so take any time. They may be called concurrently, Close aside.
type Tree interface {
	Remains
	Leader() wire.Started
	Events() <-chan Event
	// HoldsEscapees reports whether a process that detaches itself is sure to be found.
	HoldsEscapees() bool

	// SignalLeader fails with ESRCH or [os.ErrProcessDone] once the leader has gone.
	SignalLeader(syscall.Signal) error
	// Stop sends sig once, to the leader or to everyone, and makes sure that
	// they are running and so can act on it.
	Stop(sig syscall.Signal, leaderOnly bool)
	// Sample reads the counters. Those that are not in more are read if they are cheap.
	Sample(more Measures) wire.Sample

	// Close measures what the tree used, and removes what held it.
	Close() (report.Usage, error)
}

// Measures is a set of the counters that can take a walk of every process.
type Measures uint

// The measures.
const (
	IO Measures = 1 << iota
	Memory
	ExactMemory // for a [Survey]: Memory, with no short cut
)

// A Freezer is a [Tree] that may be able to pause its processes without their knowing.
type Freezer interface {
	Freeze(context.Context) error
	Thaw() error
}

// A Metered is a [Tree] that can tell what it has used before it is closed.
type Metered interface {
	Usage() report.Usage
}

// A Filtered is a [Tree] that can find its filters: the orphans that read a pipe from
// within the workload as their standard input, and the descendants of those. The sort
// in "cmd > >(sort)" is one, and may have all of its work to do when cmd has exited.
type Filtered interface {
	Filters() Filters
	// StopWriters signals the last [Filters.Writers]. None gets a stop signal twice.
	StopWriters(syscall.Signal)
}

// Filters is how a tree's filters stand.
type Filters struct {
	Count      int
	Foreground bool  // one was not started with &, and so is unlikely to be a daemon
	Working    bool  // one is running, or has done anything since the last look
	Unread     bool  // one has input that it has yet to read
	Blocked    bool  // one's output is full, and its reader is no filter
	Writers    []int // the other members that keep their input open
}

// An Accompanied is a [Tree] that starts the [wire.Start.Companions]. They are not among its members.
type Accompanied interface {
	// Findings puts a question to each of them. It takes some seconds at most.
	// lost says which of them died early.
	Findings(wire.Brief) (all []wire.Findings, lost error)
	// WatchCompanions has lost called, on another goroutine, for each that dies early.
	// It has audit called with each event that they tell of, in order.
	WatchCompanions(lost func(), audit func(report.Event))
}

// An Event is news from a [Tree].
type Event = wire.Event

// Leftovers turns a list of members, which should have room for one more than a
// report holds, into a report's list of those other than the leader.
func Leftovers(members []report.Process, count, leader int) ([]report.Process, int) {
	if i := slices.IndexFunc(members, func(p report.Process) bool { return p.PID == leader }); i >= 0 {
		members, count = slices.Concat(members[:i], members[i+1:]), count-1
	}
	return members[:min(len(members), report.MaxListed)], count
}
