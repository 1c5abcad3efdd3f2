package contain

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/contain/contain/internal/idle"
	"github.com/contain/contain/internal/journal"
	"github.com/contain/contain/internal/lease"
	"github.com/contain/contain/internal/placement"
	"github.com/contain/contain/internal/supervisor"
	"github.com/contain/contain/internal/terminal"
	"github.com/contain/contain/internal/tree"
)

// A run is the host's side of one workload. Start plans and launches it; from
// then on one goroutine, monitor, follows it to its end.
type run struct {
	cmd *Cmd

	// The plan.
	start     lease.Start
	placement placement.Request
	idle      idle.Policy
	streams   streams
	tempDir   string

	// Each feature adds what it needs done, in the order of planning.
	afterLaunch []func()        // when the launch has succeeded or failed
	whenStarted []func()        // when it has succeeded, before anything is heard of the workload
	beforeReady []func() error  // then, in Start; after an error Start waits for the workload to end
	amendments  []func(*Result) // before the result is recorded
	cleanups    []func()        // at the very end, last first

	supervisor *supervisor.Handle
	borrowed   bool // from a pool
	claims     []lease.Claim
	adopter    *tree.Adopter
	place      *placement.Place
	journal    *journal.Journal
	terminal   *terminal.Controlling // the host's, or nil
	leader     lease.Started
	suspended  func(syscall.Signal) // called when the leader has stopped

	// alive is done when the supervisor has no more to say.
	alive context.Context
	ended context.CancelFunc
	// wanted is done when the caller has asked for the ending, and so no longer waits for a slow reader.
	wanted   context.Context
	unwanted context.CancelFunc
	overdue  atomic.Bool // it was the timeout that asked

	asking   sync.Mutex // keeps questions in the order of their answers
	handover sync.Mutex // held while relays may be changing hands
	mu       sync.Mutex
	pending  []question
	watchdog watchdog

	overtaken atomic.Bool // a request found that the workload had ended

	// The outcome, which may be read once done is closed.
	done       chan struct{}
	settled    chan struct{} // closed earlier, when state and loss may be
	result     *Result
	state      *ProcessState
	released   bool  // before the leader's end
	loss       error // of the supervisor
	failure    error // to clean up
	journalErr error
	streamErr  error
	cancelErr  error
}

func newRun(c *Cmd) *run {
	r := &run{cmd: c, done: make(chan struct{}), settled: make(chan struct{})}
	r.alive, r.ended = context.WithCancel(context.Background())
	r.wanted, r.unwanted = context.WithCancel(context.Background())
	return r
}

// context returns the command's context, which a plain Command lacks.
func (r *run) context() context.Context {
	if r.cmd.ctx == nil {
		return context.Background()
	}
	return r.cmd.ctx
}

func (r *run) cleanUp() {
	r.ended()
	r.unwanted()
	for _, cleanup := range slices.Backward(r.cleanups) {
		cleanup()
	}
	close(r.done)
}
