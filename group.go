package contain

import (
	"context"
	"slices"
	"sync"
)

// A Group runs many commands, a limited number at a time. A command that fails
// does not affect the others. Its methods may be called concurrently.
type Group struct {
	ctx    context.Context
	cancel context.CancelFunc
	limit  int

	mu       sync.Mutex
	idle     sync.Cond // signalled when running falls to 0
	outcomes []Outcome
	next     int // the first of outcomes that has not been taken up
	running  int
}

// An Outcome is what became of one command of a [Group].
type Outcome struct {
	Cmd *Cmd  // whose Result is set, also if it never started
	Err error // as from [Cmd.Run]
}

// NewGroup returns a group that runs at most limit commands at once, or any
// number if limit is not positive. It is cancelled when ctx is done.
func NewGroup(ctx context.Context, limit int) *Group {
	g := &Group{limit: limit}
	g.ctx, g.cancel = context.WithCancel(ctx)
	g.idle.L = &g.mu
	return g
}

// Go queues a command, and does not wait. Commands are taken up in the order
// given. The caller must leave the Cmd alone until Wait returns.
func (g *Group) Go(cmd *Cmd) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.outcomes = append(g.outcomes, Outcome{Cmd: cmd})
	if g.limit <= 0 || g.running < g.limit {
		g.running++
		go g.work()
	}
}

// Cancel ends all running commands side by side, each as its own context would.
// Queued commands, and later ones, fail with [context.Canceled] without starting.
// It does not wait.
func (g *Group) Cancel() { g.cancel() }

// Wait waits for every command given so far, and returns their outcomes in that
// order. It then cancels the group, which takes no more after that.
func (g *Group) Wait() []Outcome {
	g.mu.Lock()
	defer g.mu.Unlock()
	for g.running > 0 {
		g.idle.Wait()
	}
	g.cancel()
	return slices.Clone(g.outcomes)
}

func (g *Group) work() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for g.next < len(g.outcomes) {
		i, cmd := g.next, g.outcomes[g.next].Cmd
		g.next++
		g.mu.Unlock()
		err := g.run(cmd)
		g.mu.Lock()
		g.outcomes[i].Err = err
	}
	if g.running--; g.running == 0 {
		g.idle.Broadcast()
	}
}

func (g *Group) run(cmd *Cmd) error {
	own := cmd.ctx
	if own == nil && cmd.Cancel == nil {
		cmd.Cancel = func() error { return cmd.Process.Stop() }
	}
	// The group's context is the parent, so that its cancellation is seen at once.
	ctx, cancel := context.WithCancelCause(g.ctx)
	defer cancel(nil)
	if cmd.ctx = ctx; own != nil && own.Err() != nil {
		cmd.ctx = own
	} else if own != nil {
		defer context.AfterFunc(own, func() { cancel(context.Cause(own)) })()
	}
	return cmd.Run()
}
