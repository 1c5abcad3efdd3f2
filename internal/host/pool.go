package host

import (
	"errors"
	"slices"
	"sync"

	"github.com/contain/contain/internal/host/place"
	"github.com/contain/contain/internal/wire"
)

// A Pool keeps up to Size idle supervisors. It is safe for concurrent use.
type Pool struct {
	Size int

	mu     sync.Mutex
	idle   []*process
	closed bool
}

// Close ends the idle supervisors, and takes no other back.
func (p *Pool) Close() {
	p.mu.Lock()
	idle := p.idle
	p.idle, p.closed = nil, true
	p.mu.Unlock()
	var waiting sync.WaitGroup
	for _, s := range idle {
		waiting.Go(func() { _ = s.wait() }) // one that died while idle did no harm
	}
	waiting.Wait()
}

// take returns a living supervisor that has inherited what a new one would, or nil if there is none.
func (p *Pool) take(inherited string) (*process, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil, errors.New("the Pool is closed")
	}
	p.idle = slices.DeleteFunc(p.idle, func(s *process) bool {
		if s.inherited != inherited { // it may have rights that the host has given up
			_ = s.wait()
		}
		return s.inherited != inherited
	})
	for len(p.idle) > 0 {
		s := p.idle[len(p.idle)-1]
		if p.idle = p.idle[:len(p.idle)-1]; s.lease.Alive() {
			return s, nil
		}
		_ = s.wait() // it is replaced
	}
	return nil, nil
}

// put reports whether the pool has taken a supervisor back. Its next place is made ahead, beside the last.
func (p *Pool) put(s *process, last *place.Place) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || len(p.idle) >= p.Size {
		return false
	}
	s.spare = last.Spare(func(cgroup string) {
		_ = s.lease.Send(wire.Request{Claim: &wire.Claim{Cgroup: cgroup}}) // a dead supervisor shows when it is taken
	})
	p.idle = append(p.idle, s)
	return true
}
