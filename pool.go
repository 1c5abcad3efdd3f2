package contain

import (
	"errors"
	"sync"

	"github.com/contain/contain/internal/supervisor"
)

// A Pool keeps supervisors running between workloads, which saves most of the
// cost of a short command. It is safe for concurrent use. See [Cmd.Pool].
//
// Each workload sees the calling process's directory and environment as they are
// at its own Start. Its umask, resource limits, user and ignored signals are
// those from when its supervisor was started, and it inherits no descriptor but
// those that the Cmd names. A Cmd with a Supervisor of its own is not pooled.
type Pool struct {
	size int

	mu     sync.Mutex
	idle   []*supervisor.Handle
	closed bool
}

// NewPool returns a pool that keeps up to size supervisors. It starts them when
// they are first needed. When all are busy, a Start makes one more, and does not wait.
func NewPool(size int) *Pool { return &Pool{size: size} }

// Close ends the idle supervisors, and has each busy one end with its workload.
// A later Start with the pool fails.
func (p *Pool) Close() error {
	p.mu.Lock()
	idle := p.idle
	p.idle, p.closed = nil, true
	p.mu.Unlock()
	for _, s := range idle {
		s.Close()
	}
	for _, s := range idle {
		_ = s.Wait() // one that died while idle did no harm
	}
	return nil
}

// take returns an idle supervisor, or nil if there is none.
func (p *Pool) take() (*supervisor.Handle, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil, errors.New("the Pool is closed")
	}
	if len(p.idle) == 0 {
		return nil, nil
	}
	s := p.idle[len(p.idle)-1]
	p.idle = p.idle[:len(p.idle)-1]
	return s, nil
}

// put reports whether the pool has taken a supervisor back.
func (p *Pool) put(s *supervisor.Handle) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || len(p.idle) >= p.size {
		return false
	}
	p.idle = append(p.idle, s)
	return true
}

// borrowSupervisor plans for a supervisor that will be used again, and takes one
// from the pool if it has any.
func (r *run) borrowSupervisor() error {
	if r.cmd.Supervisor != "" || !canJoinHostGroup() {
		return nil
	}
	from := &r.start.Inheritance
	// A supervisor that has left the session could serve no other workload.
	r.start.Reuse, from.NoDescriptors, from.LeaveSession = true, true, false
	for {
		s, err := r.cmd.Pool.take()
		if s == nil {
			return err
		}
		if s.Alive() {
			r.supervisor, r.borrowed = s, true
			from.WorkDir, err = r.lend(openWorkDir())
			return err
		}
		_ = s.Wait() // it is replaced
	}
}
