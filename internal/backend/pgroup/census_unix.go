//go:build unix

package pgroup

import (
	"errors"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/contain/contain/internal/sys/proc"
)

const (
	// A count lists the processes again until none has slipped past it, but at most maxPasses times.
	maxPasses = 100
	// execPatience is how long, in one count, processes may take to finish an exec.
	execPatience = time.Second
)

// noSession stands for a session that is not known. The group of a leader that
// has been reaped then proves nothing.
const noSession = -1

// A census finds the processes of a workload that no kernel object holds together. A process is a member if
//
//   - it was one at an earlier count,
//   - its parent is one, or on macOS was one,
//   - a member leads its process group or its session, or
//   - it has inherited the workload's mark in its environment.
//
// So a process is missed if it leaves the group, loses its parent and hides its
// environment, all between two counts. The methods may be called concurrently.
type census struct {
	// OwnSession says that this process leads a session, all the rest of which is the workload's.
	OwnSession bool

	leader  proc.ID
	mark    string
	session int // in which the workload began

	// The system, or a test's stand-in for it.
	self    int
	list    func() (proc.Table, error)
	environ func(proc.ID) ([]string, error)

	mu      sync.Mutex
	known   map[proc.ID]bool
	serials map[uint64]bool // of the known members
}

// newCensus returns the census of a workload that was started from session. The leader
// is zero if it is not known.
func newCensus(leader proc.ID, mark string, session int) *census {
	return &census{
		leader: leader, mark: mark, session: session,
		self: os.Getpid(), list: proc.List, environ: proc.ID.Environ,
		known: map[proc.ID]bool{leader: true}, serials: map[uint64]bool{},
	}
}

// Take returns the living members, parents first. If the processes cannot be
// listed it returns the error, with those members that it had found by then.
func (c *census) Take() ([]proc.Info, error) { return c.take(func(proc.Info) {}) }

// Kill kills the members, and returns them. It stops each one as it is found,
// because a running one could outrun the count, and a dead one's children could
// not be traced.
func (c *census) Kill() ([]proc.Info, error) {
	// Whoever is not reached is found again.
	members, err := c.take(func(p proc.Info) { _ = p.Signal(syscall.SIGSTOP) })
	for _, p := range slices.Backward(members) {
		_ = p.Signal(syscall.SIGKILL)
	}
	return members, err
}

// Known returns the members at the last count, zombies included.
func (c *census) Known() []proc.ID {
	c.mu.Lock()
	defer c.mu.Unlock()
	ids := make([]proc.ID, 0, len(c.known))
	for id := range c.known {
		ids = append(ids, id)
	}
	return ids
}

func (c *census) take(found func(proc.Info)) ([]proc.Info, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	n := &count{census: c, found: found, read: map[int]*reading{}, deadline: time.Now().Add(execPatience)}
	for pass := 0; pass < maxPasses && (pass == 0 || n.again); pass++ {
		var err error
		if n.table, err = c.list(); err != nil {
			return n.living, err
		}
		n.again = false
		for _, pid := range slices.Sorted(slices.Values(n.table.PIDs)) {
			n.member(pid)
		}
	}
	n.remember()
	return n.living, nil
}

// A count is one taking of the census.
type count struct {
	*census
	found    func(proc.Info)
	deadline time.Time

	table  proc.Table
	read   map[int]*reading // nil for a process that was not there
	living []proc.Info
	again  bool // a member may have forked since the table was listed
}

type reading struct {
	proc.Info
	judged, member bool
}

// remember forgets the members that have gone, since their orphans are now known.
func (n *count) remember() {
	clear(n.known)
	clear(n.serials)
	for _, p := range n.read {
		if p != nil && p.member {
			n.known[p.ID] = true
			if p.Serial != 0 {
				n.serials[p.Serial] = true
			}
		}
	}
}

func (n *count) find(pid int) *reading {
	p, seen := n.read[pid]
	if !seen && pid > 0 {
		if info, ok := n.table.Find(pid); ok {
			p = &reading{Info: info}
		} else {
			n.again = true
		}
		n.read[pid] = p
	}
	return p
}

func (n *count) member(pid int) bool {
	p := n.find(pid)
	if p == nil || pid <= 1 || pid == n.self {
		return false
	}
	if !p.judged {
		p.judged = true // a process may lead its own group, or its parent's
		if p.member = n.related(p) || n.known[p.ID] || n.marked(p); p.member {
			n.admit(p)
		}
	}
	return p.member
}

func (n *count) admit(p *reading) {
	n.again = true
	if p.Serial != 0 {
		n.serials[p.Serial] = true
	}
	if p.State != proc.Zombie {
		n.found(p.Info)
		n.living = append(n.living, p.Info)
	}
}

func (n *count) related(p *reading) bool {
	switch {
	case n.member(p.Parent) && n.find(p.Parent).Birth <= p.Birth: // or it is the parent's successor
		return true
	case n.serials[p.ParentSerial]:
		return true
	case n.older(p):
		return false
	case p.Group == n.leader.PID && p.Group > 0 && n.find(p.Group) == nil:
		// The supervisor has died, and the leader has been reaped. A group keeps its
		// number while it has members, and a stranger's would be in another session.
		return p.Session == n.session
	default:
		return n.member(p.Group) || n.member(p.Session) || (n.OwnSession && p.Session == n.self)
	}
}

func (n *count) marked(p *reading) bool {
	if n.mark == "" || n.older(p) || n.commissioned(p) {
		return false
	}
	n.again = true // if it is dying, it may have left a child
	for p.State != proc.Zombie {
		env, err := n.environ(p.ID)
		if !errors.Is(err, proc.ErrUnsettled) || time.Now().After(n.deadline) {
			return err == nil && hasMark(env, n.mark)
		}
		time.Sleep(time.Millisecond) // nothing tells of another's exec
	}
	return false
}

// commissioned reports whether p is the work of a daemon from before the
// workload. Such a daemon may have been handed the workload's environment.
func (n *count) commissioned(p *reading) bool {
	if p.Session != n.session && n.older(n.find(p.Session)) {
		return true
	}
	return n.older(n.find(p.Parent)) && !n.adopts(p.Parent)
}

// adopts reports whether an orphan of the workload could have become pid's child.
func (n *count) adopts(pid int) bool {
	// The bound is for a cycle, which readings from different moments could form.
	for p, steps := n.find(n.self), len(n.table.PIDs); p != nil && steps > 0; p, steps = n.find(p.Parent), steps-1 {
		if p.Parent == pid {
			return true
		}
	}
	return pid == 1 || pid == n.self
}

func (n *count) older(p *reading) bool { return p != nil && p.Birth < n.leader.Birth }
