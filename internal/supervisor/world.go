package supervisor

import (
	"math"
	"slices"
	"syscall"
	"time"

	"github.com/contain/contain/internal/backend"
	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/supervisor/ending"
	"github.com/contain/contain/internal/sys/signals"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// These methods make a workload the [ending.World] of its state machine.

func (w *workload) Look() {
	var members []report.Process
	var count int
	var filters backend.Filters
	leader, cause := w.leader, w.machine.Cause()
	w.onTree(&w.signals, func() {
		if tree, ok := w.tree.(backend.Filtered); ok && (cause == report.Exit || cause == report.Signal) {
			filters = tree.Filters()
		}
		members, count = w.tree.Members(report.MaxListed + 1)
		members = w.describe(members, w.diagnoses(cause), false)
		for i, pid := range filters.Writers {
			filters.Writers[i] = w.reportedPID(pid)
		}
	}, func() {
		if w.diagnoses(w.machine.Cause()) {
			w.result.Tree, w.result.TreeCount = members[:min(len(members), report.MaxListed)], count
		}
		w.machine.Looked(count, filters)
		if leader == nil {
			members, count = backend.Leftovers(members, count, w.reportedPID(w.tree.Leader().PID))
		} else if w.machine.Lingering() { // the rest may yet finish by themselves
			members = slices.DeleteFunc(members, func(p report.Process) bool { return !slices.Contains(filters.Writers, p.PID) })
			count = len(members)
		}
		w.addLeftovers(members, count)
		w.result.OutputTruncated = w.machine.CutShort()
	})
}

// addLeftovers takes in the first of count processes, less those that it has already.
func (w *workload) addLeftovers(listed []report.Process, count int) {
	r := &w.result
	for _, p := range listed {
		if slices.ContainsFunc(r.Leftovers, func(known report.Process) bool { return known.PID == p.PID }) {
			count--
		} else if len(r.Leftovers) < report.MaxListed {
			r.Leftovers = append(r.Leftovers, p)
		}
	}
	r.LeftoverCount += count
}

func (w *workload) Signal(target ending.Target, sig syscall.Signal) {
	if tree, ok := w.tree.(backend.Filtered); ok && target == ending.Writers {
		w.onTree(&w.signals, func() { tree.StopWriters(sig) }, func() {})
		return
	}
	if target == ending.Step || target == ending.SameStep {
		w.signalStep(target, sig)
		return
	}
	first := !w.sent
	if first {
		w.sent, w.signal = true, sig
		w.mark("stop (" + signals.Name(sig) + ")")
	}
	w.onTree(&w.signals, func() { w.tree.Stop(sig, target == ending.Leader) }, func() {
		if first {
			w.logSignal()
			w.machine.Signalled()
		}
	})
}

func (w *workload) logSignal() {
	if w.signal != 0 {
		w.journal.Event(report.Event{Kind: report.EventStopping, Reason: w.machine.Cause(), Signal: signals.Name(w.signal)})
		w.signal = 0
	}
}

func (w *workload) Kill() {
	w.onTree(&w.kills, func() { backend.Kill(w.treeHeld, w.tree.Kill) }, w.machine.GaveUp)
	w.result.Killed = true
	w.mark("kill")
	w.logSignal()
	w.journal.Event(report.Event{Kind: report.EventKilled, Reason: w.machine.Cause()})
}

func (w *workload) OfferRelease() {
	if w.host.alone {
		return
	}
	w.host.offered = true
	w.notify(wire.Notice{Keeping: true})
}

func (w *workload) Hurry(cause report.Reason) {
	w.unwanted = cause
	w.hurry()
	w.tell(wire.Notice{Ending: cause})
}

func (w *workload) SetTimer(d time.Duration) { w.timer = time.After(d) }

func (w *workload) Sample(after time.Duration) { w.sample = time.After(after) }

// takeSample is the one sampler.
func (w *workload) takeSample() {
	var sample wire.Sample
	var more backend.Measures
	if w.idle.Counts(config.IO) {
		more |= backend.IO
	}
	at := time.Now()
	// Idleness and CPU time are judged by changes, so their counters are always read in the same way.
	survey, counters := w.machine.SurveyDue(at), w.idle.Counts(config.CPU|config.IO) || w.plan.Limits.Metered()
	w.onTree(&w.readings, func() {
		if survey {
			sample = w.survey()
		}
		if found := sample.Survey; counters || !survey {
			sample = w.tree.Sample(more)
			sample.Survey = found
		}
	}, func() { w.machine.Sampled(sample, at) })
}

// AskSilence asks the host even if output does not count: one that is slow to
// answer was suspended, and the workload with it.
func (w *workload) AskSilence() {
	if w.host.asked = time.Now(); !w.tell(wire.Notice{AskSilence: true}) {
		go w.post(func() { w.heard(math.MaxInt64) })
	}
}

func (w *workload) heard(silence time.Duration) {
	if asked := w.host.asked; !asked.IsZero() {
		w.host.asked = time.Time{}
		w.machine.Heard(w.naming.job.silence(min(silence, w.activity.Silence())), time.Since(asked), time.Now())
	}
}
