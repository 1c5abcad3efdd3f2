package supervisor

import (
	"syscall"
	"time"

	"github.com/contain/contain/internal/ending"
	"github.com/contain/contain/internal/lease"
	"github.com/contain/contain/internal/signals"
	"github.com/contain/contain/internal/tree"
	"github.com/contain/contain/report"
)

// These methods make a workload the [ending.World] of its state machine.

func (w *workload) RecordLeftovers(cause report.Reason) {
	members, count := w.tree.Members(report.MaxListed + 1)
	w.result.Leftovers, w.result.LeftoverCount = members[:min(len(members), report.MaxListed)], count
	switch cause {
	case report.Timeout, report.Idle, report.CPUTime, report.NotReady:
		w.result.Tree, w.result.TreeCount = w.result.Leftovers, count
	default:
	}
	if w.leader == nil {
		w.result.Leftovers, w.result.LeftoverCount = tree.WithoutLeader(members, count, w.tree.Leader().PID)
	}
}

func (w *workload) Signal(target ending.Target, sig syscall.Signal) {
	w.tree.Stop(sig, target == ending.Leader)
	if !w.stopping {
		w.stopping = true
		w.journal.Event(report.Event{Kind: report.EventStopping, Reason: w.machine.Cause(), Signal: signals.Name(sig)})
	}
}

func (w *workload) Kill(round int) bool {
	progress := w.tree.Kill(round)
	if round == 0 {
		w.result.Killed = true
		w.journal.Event(report.Event{Kind: report.EventKilled, Reason: w.machine.Cause()})
	}
	return progress
}

func (w *workload) OfferRelease() {
	if w.alone {
		return
	}
	w.offered = true
	outcome := w.outcome()
	outcome.Report.Kept = true
	_ = w.journal.Flush() // the host's last event must follow ours, and it will meet the same error
	w.notify(lease.Notice{Keeping: outcome})
}

func (w *workload) SetTimer(d time.Duration) { w.timer = time.After(d) }
