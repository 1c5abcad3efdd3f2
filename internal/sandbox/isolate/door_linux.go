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

// A Door has the init start supervisors. Forked from its restricted thread, they
// and their commands share the leader's namespaces, filter and Landlock domain.
type Door struct {
	init      *helper.Child
	namespace bool
	replies   chan wire.Reply
	gone      atomic.Bool
}

func newDoor(init *helper.Child, plan *wire.Plan) *Door {
	return &Door{init: init, namespace: plan.PIDNamespace, replies: make(chan wire.Reply, 1)}
}

// Admit is [helper.StartGuest] in the init. Calls must not overlap.
func (d *Door) Admit(lease, program *os.File) (pid int, err error) {
	if d.init.Send(wire.Order{Lease: lease, Program: program}) != nil {
		return 0, errClosed
	}
	switch reply, ok := <-d.replies; {
	case !ok:
		return 0, errClosed
	case reply.Failed != nil:
		return 0, reply.Failed
	case d.namespace:
		return OuterPID(d.init.PID, reply.Forked)
	default:
		return reply.Forked, nil
	}
}

// Vacate stands for the exit of the leader that an empty plan lacks.
func (d *Door) Vacate() { _ = d.init.Send(wire.Order{}) } // an init that has died needs no telling

// Gone reports whether the init has exited.
func (d *Door) Gone() bool { return d.gone.Load() }

// nextChange returns the init's next report on the leader, and passes on its other replies.
func (d *Door) nextChange() *wire.Exit {
	for {
		reply, err := d.init.Receive()
		if err != nil {
			d.gone.Store(true)
			close(d.replies)
			return nil
		}
		if reply.Changed != nil {
			return reply.Changed
		}
		d.replies <- reply
	}
}

// A doorkeeper is the init's end of a [Door].
type doorkeeper struct {
	mu      sync.Mutex
	changed sync.Cond
	held    bool // it stays even with no child
}

// prepareDoor takes the threads that keepDoor needs, before the workload can use them up.
func prepareDoor(plan *wire.Plan) error {
	if plan.Door {
		reserve.Threads(3, false)
	}
	if plan.PIDNamespace {
		return nil
	}
	// This is no PID 1, which the kernel would shield and give the orphans to.
	signals.Shield(unix.SIGTERM, unix.SIGINT, unix.SIGHUP, unix.SIGQUIT, unix.SIGABRT, unix.SIGUSR1, unix.SIGUSR2)
	return subreaper.Enable()
}

// keepDoor forks on the calling thread, which is the restricted one, and reaps on another.
func keepDoor(parent *helper.Parent, empty bool, report func(subreaper.Change)) error {
	k := &doorkeeper{held: empty}
	k.changed.L = &k.mu
	go k.reap(report)
	for {
		order, err := parent.Receive()
		if err != nil {
			return err
		}
		var reply wire.Reply
		k.mu.Lock()
		if order.Lease == nil {
			k.held, reply.Changed = false, &wire.Exit{}
		} else if reply.Forked, err = helper.StartGuest(order.Lease, order.Program, syscall.ForkExec); err == nil {
			guests.Store(reply.Forked, true)
		}
		order.Lease.Close()
		order.Program.Close()
		reply.Failed = wire.Fail(wire.Supervising, err)
		_ = parent.Send(reply) // a failure shows at the next order
		k.mu.Unlock()
		k.changed.Signal()
	}
}

func (k *doorkeeper) reap(report func(subreaper.Change)) {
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
	for k.mu.Lock(); ; {
		switch {
		case subreaper.Reap(collect):
			k.mu.Unlock()
			subreaper.Wait()
			k.mu.Lock()
		case k.held:
			k.changed.Wait()
		default:
			syscall.Exit(0)
		}
	}
}
