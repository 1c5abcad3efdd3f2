package supervisor

import (
	"context"
	"io"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/contain/contain/internal/backend"
	"github.com/contain/contain/internal/state/registry"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// A playedHost is the far end of a lease in memory. While it is stalled it reads
// nothing, and a notice to it blocks.
type playedHost struct {
	scenario
	requests chan wire.Request
	dead     chan struct{}

	mu       sync.Mutex
	stalled  chan struct{} // closed when it resumes
	outcomes []*wire.Outcome
	isDead   bool
}

func (h *playedHost) Receive() (wire.Request, error) {
	if request, ok := <-h.requests; ok {
		return request, nil
	}
	return wire.Request{}, io.EOF
}

func (h *playedHost) Send(notice wire.Notice) error {
	h.mu.Lock()
	stalled := h.stalled
	h.mu.Unlock()
	if stalled != nil {
		select {
		case <-stalled:
		case <-h.dead:
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case h.isDead:
		return syscall.EPIPE
	case notice.AskSilence:
		h.requests <- wire.Request{Silence: new(forever)}
	case notice.Emptied:
		h.requests <- wire.Request{Delivered: &wire.Delivery{}}
	case notice.Keeping:
		h.requests <- wire.Request{Release: &wire.Release{}}
	case notice.Answer != nil && notice.Answer.Outcome != nil && notice.Answer.Outcome.Leader != nil:
		h.outcomes = append(h.outcomes, notice.Answer.Outcome)
	case notice.Finished != nil:
		h.outcomes = append(h.outcomes, notice.Finished)
		h.requests <- wire.Request{Acknowledge: true}
	}
	return nil
}

func (h *playedHost) request(request wire.Request) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.isDead && h.stalled == nil {
		h.requests <- request
	}
}

// kept reports whether leftovers were kept, which lifts the deadline.
func (h *playedHost) kept() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.outcomes) > 0 && h.outcomes[0].Report.Kept
}

func (h *playedHost) stall() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.stalled = make(chan struct{})
}

func (h *playedHost) resume() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.stalled != nil {
		close(h.stalled)
		h.stalled = nil
	}
}

func (h *playedHost) die() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.isDead {
		h.isDead = true
		close(h.dead)
		close(h.requests)
	}
}

type playedSystem struct{ tree *playedTree }

func (s playedSystem) launch(*wire.Start) (backend.Tree, error) { return s.tree, nil }
func (playedSystem) standAlone(int) <-chan os.Signal            { return nil }
func (playedSystem) startSuccessor(*registry.Successor)         {}
func (playedSystem) continueHost()                              {}
func (playedSystem) reusable() bool                             { return true }

// A playedLauncher leads into a job whose one command is the played tree.
type playedLauncher struct {
	tree       *playedTree
	phases     backend.Phases
	stop, kill context.CancelFunc
}

func newPlayedLauncher(tree *playedTree) *playedLauncher {
	d := &playedLauncher{tree: tree}
	d.phases.Grace, d.kill = context.WithCancel(context.Background())
	d.phases.Running, d.stop = context.WithCancel(d.phases.Grace)
	return d
}

func (*playedLauncher) Describe(*wire.Job) error                  { return nil }
func (*playedLauncher) Shed(report.Reason, map[int]uint64) uint64 { return 0 }
func (*playedLauncher) Warm()                                     {}
func (d *playedLauncher) Run(*wire.Start) (backend.Tree, error)   { return d.tree, nil }
func (d *playedLauncher) Phases() backend.Phases                  { return d.phases }

func (d *playedLauncher) job() *job {
	owner := &workload{supervisor: &supervisor{system: playedSystem{d.tree}}, plan: &wire.Start{}, live: d.phases.Running}
	return &job{owner: owner, launcher: d, limit: 1}
}

// A playedTree is a leader and one other process.
type playedTree struct {
	temper  temper
	events  chan backend.Event
	unstick chan struct{}
	playedDiagnosis

	mu                   sync.Mutex
	leaderGone, empty    bool
	killed, emptyAtClose bool
}

func (p *playedTree) send(event backend.Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.empty {
		p.events <- event
	}
}

func (p *playedTree) exit(all bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.leaderGone {
		p.leaderGone = true
		p.events <- backend.Event{Exited: &wire.Exit{}}
	}
	if all && !p.empty {
		p.empty = true
		p.events <- backend.Event{Empty: true}
	}
}

func (p *playedTree) emptyOrAttacked() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.empty || p.killed
}

func (p *playedTree) walk() {
	if p.temper == stuck {
		<-p.unstick
	}
}

func (p *playedTree) Leader() wire.Started              { return wire.Started{PID: 2} }
func (p *playedTree) Events() <-chan backend.Event      { return p.events }
func (p *playedTree) HoldsEscapees() bool               { return true }
func (p *playedTree) SignalLeader(syscall.Signal) error { return nil }

func (p *playedTree) Sample(backend.Measures) wire.Sample {
	p.walk()
	return wire.Sample{}
}

func (p *playedTree) Members(int) ([]report.Process, int) {
	p.walk()
	if p.temper == fleeting {
		defer time.Sleep(time.Millisecond)
		defer p.exit(true)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.empty || p.temper == invisible {
		return nil, 0
	}
	return []report.Process{{PID: 3}}, 1
}

func (p *playedTree) Stop(syscall.Signal, bool) {
	p.noteStop()
	p.walk()
	if p.temper == obedient {
		p.exit(true)
	}
}

func (p *playedTree) Kill(int) backend.Progress {
	p.mu.Lock()
	p.killed = true
	p.mu.Unlock()
	if p.temper != immortal && p.temper != invisible {
		p.exit(true)
	}
	return backend.Stalled
}

func (p *playedTree) Close() (report.Usage, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.emptyAtClose = p.empty
	return report.Usage{}, nil
}
