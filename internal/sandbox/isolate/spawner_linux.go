package isolate

import (
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/helper"
	"github.com/contain/contain/internal/sys/reserve"
	"github.com/contain/contain/internal/sys/signals"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/subreaper"
)

var errClosed = errors.New("it has ended")

// A Spawner has the init start supervisors. Forked from its restricted thread, they
// and their commands share the leader's namespaces, filter and Landlock domain.
type Spawner struct {
	init      *helper.Child
	namespace bool
	replies   chan wire.Reply
	gone      atomic.Bool
}

func newSpawner(init *helper.Child, plan *wire.Plan) *Spawner {
	return &Spawner{init: init, namespace: plan.PIDNamespace, replies: make(chan wire.Reply, 1)}
}

// Admit is [helper.StartGuest] in the init. Calls must not overlap.
func (s *Spawner) Admit(lease, program *os.File) (pid int, err error) {
	if s.init.Send(wire.Order{Lease: lease, Program: program}) != nil {
		return 0, errClosed
	}
	switch reply, ok := <-s.replies; {
	case !ok:
		return 0, errClosed
	case reply.Failed != nil:
		return 0, reply.Failed
	case s.namespace:
		return OuterPID(s.init.PID, reply.Forked)
	default:
		return reply.Forked, nil
	}
}

// Dismiss stands for the exit of the leader that an empty plan lacks.
func (s *Spawner) Dismiss() { _ = s.init.Send(wire.Order{}) } // an init that has died needs no telling

// Gone reports whether the init has exited.
func (s *Spawner) Gone() bool { return s.gone.Load() }

// nextChange returns the init's next report on the leader, and passes on its other replies.
func (s *Spawner) nextChange() *wire.Exit {
	for {
		reply, err := s.init.Receive()
		if err != nil {
			s.gone.Store(true)
			close(s.replies)
			return nil
		}
		if reply.Changed != nil {
			return reply.Changed
		}
		s.replies <- reply
	}
}

// A spawnServer is the init's end of a [Spawner].
type spawnServer struct {
	mu      sync.Mutex
	changed sync.Cond
	held    bool // it stays even with no child
}

// prepareSpawner takes the threads that serveSpawner needs, before the workload can use them up.
func prepareSpawner(plan *wire.Plan) error {
	if plan.Spawns {
		reserve.Threads(3)
	}
	if plan.PIDNamespace {
		return nil
	}
	// This is no PID 1, which the kernel would shield and give the orphans to.
	signals.Shield(unix.SIGTERM, unix.SIGINT, unix.SIGHUP, unix.SIGQUIT, unix.SIGABRT, unix.SIGUSR1, unix.SIGUSR2)
	return subreaper.Enable()
}

// serveSpawner forks on the calling thread, which is the restricted one, and reaps on another.
func serveSpawner(parent *helper.Parent, empty bool, report func(subreaper.Change)) error {
	s := &spawnServer{held: empty}
	s.changed.L = &s.mu
	go s.reap(report)
	for {
		order, err := parent.Receive()
		if err != nil {
			return err
		}
		var reply wire.Reply
		s.mu.Lock()
		if order.Lease == nil {
			s.held, reply.Changed = false, &wire.Exit{}
		} else if reply.Forked, err = helper.StartGuest(order.Lease, order.Program, syscall.ForkExec); err == nil {
			guests.Store(reply.Forked, true)
		}
		order.Lease.Close()
		order.Program.Close()
		reply.Failed = wire.Fail(wire.Supervising, err)
		_ = parent.Send(reply) // a failure shows at the next order
		s.mu.Unlock()
		s.changed.Signal()
	}
}

func (s *spawnServer) reap(report func(subreaper.Change)) {
	collect := func(c subreaper.Change) {
		switch _, guest := guests.Load(c.PID); {
		case !guest:
			report(c)
		case c.Status.Stopped(): // by a command, whose timeout would then never come
			_ = unix.Kill(c.PID, unix.SIGCONT) // cannot fail for an unreaped child
		case c.Status.Exited() || c.Status.Signaled():
			guests.Delete(c.PID)
		}
	}
	for s.mu.Lock(); ; {
		switch {
		case subreaper.Reap(collect):
			s.mu.Unlock()
			subreaper.Wait()
			s.mu.Lock()
		case s.held:
			s.changed.Wait()
		default:
			syscall.Exit(0)
		}
	}
}
