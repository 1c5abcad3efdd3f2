package contain

import "github.com/contain/contain/internal/host"

// A Pool keeps supervisors running between workloads, which saves most of the
// cost of a short command. It is safe for concurrent use. See [Cmd.Pool].
//
// Each workload sees the calling process's directory, environment, user, umask and limits
// as they are at its own Start. It inherits no descriptor but
// those that the Cmd names. A Cmd with a Supervisor of its own is not pooled.
//
// Unless the last workload had a CgroupParent, an idle supervisor keeps an empty
// cgroup ready for the next.
type Pool struct{ pool host.Pool }

// NewPool returns a pool that keeps up to size supervisors. It starts them when
// they are first needed. When all are busy, a Start makes one more, and does not wait.
func NewPool(size int) *Pool { return &Pool{host.Pool{Size: size}} }

// Close ends the idle supervisors, and has each busy one end with its workload.
// A later Start with the pool fails.
func (p *Pool) Close() error {
	p.pool.Close()
	return nil
}
