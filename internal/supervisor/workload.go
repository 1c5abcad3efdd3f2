package supervisor

import (
	"context"
	"errors"
	"math"
	"os"
	"syscall"
	"time"

	"github.com/contain/contain/internal/ending"
	"github.com/contain/contain/internal/idle"
	"github.com/contain/contain/internal/journal"
	"github.com/contain/contain/internal/lease"
	"github.com/contain/contain/internal/relay"
	"github.com/contain/contain/internal/tree"
	"github.com/contain/contain/report"
)

// A workload is one command under supervision. It belongs to the goroutine in
// run; others reach it through post.
type workload struct {
	*supervisor
	config  *lease.Start
	tree    tree.Tree
	machine *ending.Machine
	journal *journal.Journal
	naming  naming

	ctx    context.Context // done when the tree is
	cancel context.CancelFunc
	tasks  chan func()

	began           time.Time
	deadline, timer <-chan time.Time

	relayed  []*relay.Parked // by the host
	outputs  []*relay.Output
	activity idle.Meter

	result    report.Report
	leader    *lease.Exit
	stopping  bool // the stop signal has been sent
	empty     bool // the tree said so; otherwise killing was given up
	alone     bool // the host has gone, or has released the lease
	offered   bool // the host was told that it may keep the leftovers
	suspended bool // the host was told that the leader had stopped
}

// run supervises the workload to its end, and reports whether the supervisor is fit for another.
func (w *workload) run() (reusable bool) {
	defer w.close()
	leader := w.tree.Leader()
	w.journal.Event(report.Event{Kind: report.EventStarted, PID: leader.PID, Backend: w.result.Backend})
	w.naming.started(w)
	w.notify(lease.Notice{Started: &leader})
	for !w.machine.Done() {
		w.step()
	}
	w.finish()
	return w.reusable()
}

// step waits for one event, and handles it.
func (w *workload) step() {
	requests := w.requests
	if w.alone {
		requests = nil
	}
	select {
	case event := <-w.tree.Events():
		w.treeChanged(event)
	case request, ok := <-requests:
		if ok {
			w.handle(request)
		} else {
			w.hostLost()
		}
	case <-w.deadline:
		w.machine.Stop(report.Timeout)
	case <-w.timer:
		w.machine.TimerFired()
	case <-w.self.terminated:
		w.machine.Request(0, time.Now())
	case task := <-w.tasks:
		task()
	}
}

// post has the workload's goroutine run task, and waits for it. It reports
// false, without running task, if the workload has finished.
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

func (w *workload) treeChanged(event tree.Event) {
	switch {
	case event.Exited != nil:
		w.leader = event.Exited
		if event.Exited.Status.Signaled() {
			w.machine.LeaderExited(report.Signal)
		} else {
			w.machine.LeaderExited(report.Exit)
		}
		w.wakeHost()
	case event.Suspended != 0 && w.config.Inheritance.Mirror && !w.alone:
		w.suspended = true
		w.notify(lease.Notice{Suspended: event.Suspended})
	case event.Resumed:
		w.wakeHost()
	case event.Exceeded == report.OOM: // there is no memory for a graceful end
		w.machine.Kill(event.Exceeded)
	case event.Exceeded != "":
		w.machine.Stop(event.Exceeded)
	case event.Empty:
		w.empty = true
		w.machine.Emptied()
	}
}

// wakeHost continues a host that may have stopped in sympathy with the leader.
func (w *workload) wakeHost() {
	if w.suspended && !w.alone {
		w.self.continueHost()
	}
}

func (w *workload) hostLost() {
	w.alone = true
	w.inheritRelayed()
	if sig := parentDeathSignal(w.config.Sys); sig != 0 {
		_ = w.tree.SignalLeader(sig) // the stop follows
	}
	w.machine.Stop(report.LeaseLost)
}

func (w *workload) handle(request lease.Request) {
	switch {
	case request.Stop != nil:
		if w.stop(*request.Stop); request.Stop.Manner == lease.Noted {
			w.answer(nil)
		}
	case request.Break > 0 && request.Break <= len(w.relayed):
		w.relayed[request.Break-1].Take().Close()
	case request.Signal != nil:
		w.answer(w.signalLeader(*request.Signal))
	case request.Inspect != nil:
		answer := &lease.Answer{Activity: w.tree.Sample()}
		if request.Inspect.Members {
			answer.Members, _ = w.tree.Members(math.MaxInt)
		}
		w.notify(lease.Notice{Answer: answer})
	case request.Release != nil:
		w.answer(w.release(request.Release))
	}
}

func (w *workload) answer(err error) {
	w.notify(lease.Notice{Answer: &lease.Answer{Failure: lease.Fail(lease.Supervising, err)}})
}

func (w *workload) stop(stop lease.Stop) {
	switch {
	case stop.Manner == lease.Noted:
		w.machine.Note(stop.Reason)
	case stop.Manner == lease.Forced:
		w.machine.Kill(stop.Reason)
	case stop.Reason == report.Canceled:
		w.machine.Request(stop.Signal, time.Now())
	default:
		w.machine.Stop(stop.Reason)
	}
}

func (w *workload) signalLeader(sig syscall.Signal) error {
	if w.leader != nil {
		return syscall.ESRCH
	}
	err := w.tree.SignalLeader(sig)
	if errors.Is(err, os.ErrProcessDone) {
		return syscall.ESRCH
	}
	return err
}
