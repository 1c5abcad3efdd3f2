package supervisor

import (
	"errors"
	"time"

	"github.com/contain/contain/internal/lease"
	"github.com/contain/contain/internal/signals"
	"github.com/contain/contain/report"
)

// wakeInterval is how often a host that may be stopped is continued until it answers.
const wakeInterval = 50 * time.Millisecond

// finish cleans up after the tree, and sees to it that the report is written.
func (w *workload) finish() {
	w.cancel()
	if !w.empty {
		w.result.Survivors, w.result.SurvivorCount = w.tree.Members(report.MaxListed)
	}
	outcome := w.outcome()
	result := &outcome.Report
	usage, err := w.tree.Close()
	result.Usage, result.OutputTruncated = usage, !w.drain()
	// Survivors are reported as such, and explain a cgroup that cannot be removed.
	if err = errors.Join(err, w.disclaim(), w.journal.Flush()); err != nil && result.SurvivorCount == 0 {
		result.Error = new(err.Error())
	}
	if w.alone {
		_ = w.journal.Finish(result, w.ctx.Done()) // first, for whoever waits for the name to read
	}
	w.naming.finished(result)
	if !w.alone && !w.deliver(outcome) {
		_ = w.journal.Finish(result, w.ctx.Done()) // nobody is left to tell
	}
}

func (w *workload) outcome() *lease.Outcome {
	result := w.result
	result.Reason = w.machine.Cause()
	result.Wall = &report.Duration{Duration: time.Since(w.began)}
	result.Guarantees = w.tree.Guarantees()
	switch {
	case w.leader == nil:
	case w.leader.Status.Signaled():
		result.Signal = new(signals.Name(w.leader.Status.Signal()))
	default:
		result.ExitCode = new(w.leader.Status.ExitStatus())
	}
	return &lease.Outcome{Report: result, Leader: w.leader}
}

// deliver reports whether the host took the outcome over.
func (w *workload) deliver(outcome *lease.Outcome) bool {
	outcome.Waiting = w.config.Journal.Wanted() || w.suspended
	outcome.Reusable = w.reusable()
	w.notify(lease.Notice{Finished: outcome})
	for outcome.Waiting {
		var again <-chan time.Time
		if w.suspended {
			w.wakeHost()
			again = time.After(wakeInterval)
		}
		select {
		case request, ok := <-w.requests:
			if !ok || request.Acknowledge {
				return ok
			}
			discard(request)
		case <-again:
		}
	}
	return true
}

// reusable reports whether the supervisor is fit for another workload. A watch
// on a file cannot be called off.
func (w *workload) reusable() bool {
	return w.config.Reuse && w.empty && !w.alone && w.config.LeaseFile == nil && w.self.reusable()
}

// discard drops a request that crossed with the end of its workload.
func discard(request lease.Request) {
	if request.Release != nil {
		closeOutputs(request.Release)
	}
}

func closeOutputs(release *lease.Release) {
	for _, output := range release.Outputs {
		output.Source.Close()
		output.Destination.Close()
	}
}
