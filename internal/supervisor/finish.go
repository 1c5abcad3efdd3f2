package supervisor

import (
	"cmp"
	"slices"
	"time"

	"github.com/contain/contain/internal/backend"
	"github.com/contain/contain/internal/sandbox/guard"
	"github.com/contain/contain/internal/sandbox/layer/flush"
	"github.com/contain/contain/internal/state/scratch"
	"github.com/contain/contain/internal/supervisor/ending"
	"github.com/contain/contain/internal/sys/relay"
	"github.com/contain/contain/internal/sys/serial"
	"github.com/contain/contain/internal/sys/signals"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// hostPatience is how long others wait for a host's last output, once the workload is no longer wanted.
const hostPatience = 3 * time.Second

// finish cleans up after the tree, writes the one result, and reports whether
// the supervisor is fit for another workload. The loop goes on meanwhile.
func (w *workload) finish() (reusable bool) {
	w.releaseTree()
	w.wakeHost()
	w.dropHook()
	wall := time.Since(w.began)
	w.stepUntil(func() bool { return w.busy == 0 }, ending.WalkPatience)
	quiet := w.busy == 0
	if !w.machine.Empty() {
		w.listSurvivors()
	}
	if job := w.naming.job; job != nil { // its commands have their own questions for the companions
		w.await(&w.disk, job.close, 0)
	}
	findings, lost := w.dismissCompanions()
	if lost != nil && !slices.ContainsFunc(findings, func(f wire.Findings) bool { return f.OnlyGuarded && f.Last }) {
		w.checkProtected()
	}
	usage, delivery := w.cleanUp()
	if w.plan.Delivers && w.tell(wire.Notice{Emptied: true}) {
		w.awaitDelivery()
	}
	outcome := w.outcome()
	outcome.Report.Wall.Duration, outcome.Report.Usage = wall, usage
	if w.unwanted == report.Timeout {
		outcome.Overrun(findings)
	}
	outcome.Include(findings, lost)
	outcome.Add(delivery)
	if w.host.delivery != nil {
		outcome.Add(*w.host.delivery)
	}
	// A job that is still running could reach the next workload, and a watch on a file cannot be called off.
	outcome.Reusable = w.plan.Reuse && w.machine.Empty() && quiet && lost == nil && !w.host.alone && w.plan.LeaseFile == nil && w.system.reusable()
	w.record(outcome)
	return outcome.Reusable && !w.host.alone
}

func (w *workload) listSurvivors() {
	var listed []report.Process
	var count int
	w.result.SurvivorCount = 1
	if w.await(new(serial.Queue), func() {
		listed, count = backend.Survivors(w.tree)
		listed = w.describe(listed, false, false)
	}, ending.WalkPatience) {
		w.result.Survivors, w.result.SurvivorCount = listed, count
	}
}

// checkProtected takes the last look of a guard that may have died.
func (w *workload) checkProtected() {
	if isolation := w.plan.Isolation; isolation.Watch != nil {
		var sandbox *report.Sandbox
		w.await(&w.disk, func() { sandbox = guard.Check(isolation) }, 0)
		w.result.Sandbox = sandbox
	}
}

// cleanUp removes what held the workload, and delivers what the supervisor relays.
func (w *workload) cleanUp() (usage report.Usage, delivery wire.Delivery) {
	claims, outputs, plan := w.claims, w.outputs, w.plan.Isolation.Plan
	w.claims = nil
	w.await(&w.disk, func() {
		var err error
		usage, err = w.tree.Close()
		delivery.Truncated = !relay.DrainAll(outputs, drainPatience)
		w.naming.closeFiles()
		delivery.Unclean = wire.Fail(wire.Supervising, cmp.Or(err, scratch.Disclaim(claims), flush.After(plan)))
	}, 0)
	return usage, delivery
}

// awaitDelivery waits for the host for as long as that waits for its readers,
// unless that keeps others from the result. Output that is not known to have arrived is truncated.
func (w *workload) awaitDelivery() {
	settled := func() bool { return w.host.delivery != nil || w.host.alone }
	awaited := w.plan.Naming.Name != "" || w.plan.Journal != wire.Journal{}
	w.stepUntil(func() bool {
		return settled() || (awaited && w.hurried.Err() != nil) || serial.Closed(w.within.stopping())
	}, 0)
	w.stepUntil(settled, hostPatience)
	if w.host.delivery == nil {
		w.result.OutputTruncated = len(w.relayed) > 0
	}
}

func (w *workload) outcome() *wire.Outcome {
	result, limits := w.result, w.plan.Limits
	if result.Reason = w.machine.Reason(); w.machine.Unseen() {
		result.LeftoverCount = max(result.LeftoverCount, 1)
	}
	result.Wall = &report.Duration{Duration: time.Since(w.began)}
	result.Guarantees = report.Guarantees{EscapeesHeld: w.tree.HoldsEscapees(), EndsWithHost: true, LimitsEnforced: (limits.Resources || limits.Metered()) && !limits.Sampled()}
	w.history.Fill(&result, limits)
	if w.orphaned && result.Reason != report.OOM { // as for any workload, it outweighs a cause that does not explain it
		result.Reason, result.Error = report.SupervisorLost, new("lost its supervisor inside the job")
		if !result.Guarantees.EscapeesHeld {
			*result.Error += "; processes that had detached themselves may run until the job ends"
		}
	}
	switch {
	case w.leader == nil || w.leader.Unknown:
	case w.leader.Status.Signaled():
		result.Signal = new(signals.Name(w.leader.Status.Signal()))
	default:
		result.ExitCode = new(w.leader.Status.ExitStatus())
	}
	return &wire.Outcome{Report: result, Leader: w.leader}
}

// record writes the report before the record, for whoever waits for the name to
// read, and both before the host is told.
func (w *workload) record(outcome *wire.Outcome) {
	events := w.journal
	w.await(&w.disk, func() {
		events.Finish(outcome, w.hurried.Done())
		w.naming.finish(outcome.Report)
	}, 0)
	if !w.host.alone {
		sent := *outcome
		sent.Waiting, w.host.finished = w.host.suspended, true
		w.notify(wire.Notice{Finished: &sent})
		w.stepUntil(func() bool { return !sent.Waiting || w.host.hasResult || w.host.alone }, 0)
	}
}
