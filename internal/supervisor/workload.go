package supervisor

import (
	"context"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/contain/contain/internal/backend"
	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/diagnose/history"
	"github.com/contain/contain/internal/state/journal"
	"github.com/contain/contain/internal/supervisor/ending"
	"github.com/contain/contain/internal/sys/relay"
	"github.com/contain/contain/internal/sys/serial"
	"github.com/contain/contain/internal/sys/signals"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// wakeInterval is how often a host that may be stopped is continued until it answers.
const wakeInterval = 50 * time.Millisecond

// A workload is one command under supervision. It belongs to the goroutine in
// run, the loop, which never waits for anything but the next event. What can
// block is done on a queue, and comes back through post.
type workload struct {
	*supervisor
	plan    *wire.Start
	tree    backend.Tree
	machine *ending.Machine
	journal *journal.Journal
	naming  naming
	history *history.History // nil unless it is surveyed
	hook    hookState

	ctx     context.Context // done when the loop is
	cancel  context.CancelFunc
	live    context.Context // done as soon as the ending begins
	endLife context.CancelFunc
	hurried context.Context // done when nobody waits for slow readers any more
	hurry   context.CancelFunc

	// The sources of events.
	requests                                <-chan wire.Request
	tasks                                   chan func()
	terminated                              <-chan os.Signal
	deadline, readyBy, timer, sample, awake <-chan time.Time

	// Each of these can stall without holding up the others.
	signals, kills, readings, views, disk serial.Queue
	busy                                  int             // jobs that may still touch the tree
	treeHeld                              context.Context // done when the tree is over, and no job may begin on it
	releaseTree                           context.CancelFunc

	host     hostState
	relayed  []*relay.Parked // by the host
	outputs  []*relay.Output
	terminal atomic.Pointer[os.File] // the far end of the workload's own, if that is relayed here
	activity relay.Meter
	idle     config.Idle

	unwanted report.Reason // the first cause for stopping, even if the tree was empty by then

	began  time.Time
	result report.Report
	leader *wire.Exit
	signal syscall.Signal // that has been sent to stop it, and is yet to be logged
	sent   bool           // the first stop signal

	orphaned bool      // it is a command in a job, and its guest has died
	starved  time.Time // when a service last ran out of memory
}

// run supervises the workload to its end, and reports whether the supervisor is fit for another.
func (w *workload) run() (reusable bool) {
	defer w.close()
	w.prepareWrapUp()
	w.begin()
	for !w.machine.Done() {
		w.step()
	}
	return w.finish()
}

// step waits for one event, and handles it.
func (w *workload) step() {
	select {
	case event := <-w.tree.Events():
		w.treeChanged(event)
	case request, ok := <-w.requests:
		if ok {
			w.handle(request)
		} else {
			w.hostLost()
		}
	case <-w.deadline:
		w.machine.Stop(report.Timeout)
	case <-w.readyBy:
		w.machine.Late()
	case <-w.timer:
		w.machine.TimerFired()
	case <-w.sample:
		w.takeSample()
	case <-w.terminated:
		w.machine.Request(0, time.Now())
	case <-w.awake:
		w.wakeHost()
	case task := <-w.tasks:
		task()
	}
	if w.machine.Ending() {
		w.endLife()
	}
}

// post has the loop run task, and waits for that. It reports false, without
// running task, if the loop is over.
func (w *workload) post(task func()) bool {
	done := make(chan struct{})
	select {
	case w.tasks <- func() { task(); close(done) }:
		<-done
		return true
	case <-w.ctx.Done():
		return false
	}
}

// onTree has queue run job, and the loop then run done. Once the tree is over
// it queues nothing, and skips a job that is still waiting.
func (w *workload) onTree(queue *serial.Queue, job, done func()) (queued bool) {
	if w.machine.Done() {
		return false
	}
	w.busy++
	queue.Add(func() {
		if w.treeHeld.Err() == nil {
			job()
		}
		w.post(func() { w.busy--; done() })
	})
	return true
}

// stepUntil keeps the loop going until done reports true or, if limit is not 0, that long.
func (w *workload) stepUntil(done func() bool, limit time.Duration) {
	late := false
	if limit > 0 && !done() {
		defer time.AfterFunc(limit, func() { w.post(func() { late = true }) }).Stop()
	}
	for !done() && !late {
		w.step()
	}
}

// await keeps the loop going while queue runs job.
func (w *workload) await(queue *serial.Queue, job func(), limit time.Duration) (finished bool) {
	queue.Add(func() {
		job()
		w.post(func() { finished = true })
	})
	w.stepUntil(func() bool { return finished }, limit)
	return finished
}

func (w *workload) treeChanged(event backend.Event) {
	const backlog = 64 // a leader can stop faster than a host reads

	w.followJob() // which may be the cause
	switch {
	case event.Exited != nil:
		w.leader = event.Exited
		if w.gaveUpForMemory() {
			w.machine.Kill(report.OOM)
		}
		if event.Exited.Status.Signaled() {
			w.machine.LeaderExited(report.Signal)
		} else {
			w.machine.LeaderExited(report.Exit)
		}
		w.wakeHost()
	case event.Suspended != 0 && w.plan.Inheritance.Mirror && !w.host.alone && w.outbox.Len() < backlog:
		w.host.suspended = true
		w.notify(wire.Notice{Suspended: event.Suspended})
	case event.Suspended != 0 && (!w.plan.Inheritance.Mirror || w.host.alone):
		w.overrideStop(event.Suspended)
	case event.Resumed:
		w.machine.Resumed(time.Now())
		// On its own terminal a leader is continued by the host, which would take an echo for another request.
		if !w.plan.Inheritance.HoldTerminal || w.machine.Ending() {
			w.wakeHost()
		}
	case event.Exceeded == report.CPUTime:
		w.machine.Stop(event.Exceeded)
	case event.Exceeded == report.OOM && w.restartForMemory():
	case event.Exceeded != "": // there is no memory for a graceful end
		if w.within != nil && w.result.Kept {
			w.within.noteLimit(w.tree.Leader().PID, event.Exceeded)
		}
		w.machine.Kill(event.Exceeded)
	case event.Orphaned:
		w.orphaned = true
		w.machine.Kill(report.SupervisorLost)
	case event.Empty:
		w.machine.Emptied()
	}
}

// restartForMemory leaves it to the leader of a service to end the command that ran out, and reports whether it did.
func (w *workload) restartForMemory() bool {
	if w.plan.Service == nil || w.leader != nil || w.machine.Ending() {
		return false
	}
	w.starved = time.Now()
	w.signalLeader(signals.Number(config.OutOfMemory), func(*wire.Answer) {}) // if it has died, that is the next event
	return true
}

// gaveUpForMemory reports whether the leader of a service has exited as a command does that has just run out.
func (w *workload) gaveUpForMemory() bool {
	const justNow = 5 * time.Second
	status := w.leader.Status
	return time.Since(w.starved) < justNow && (status.Signal() == syscall.SIGKILL || status.ExitStatus() == 128+int(syscall.SIGKILL))
}

// wakeHost continues a host that may have stopped in sympathy with the leader.
// It may be about to, so once it is needed it is continued again and again.
func (w *workload) wakeHost() {
	if w.host.suspended && !w.host.alone {
		w.system.continueHost()
		if w.machine.Done() {
			w.awake = time.After(wakeInterval)
		}
	}
}
