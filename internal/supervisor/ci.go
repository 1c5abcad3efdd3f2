package supervisor

import (
	"syscall"
	"time"

	"github.com/contain/contain/internal/supervisor/ending"
	"github.com/contain/contain/internal/sys/signals"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// oomLag is how late news of a kill by the kernel may be. By then the leader can have begun its next step.
const oomLag = 500 * time.Millisecond

// A ciTree is a tree that can hold the job of a CI runner.
type ciTree interface {
	// KillSingly has the kernel kill one process, and not all, when memory runs out.
	KillSingly()
	// ExposeStep has the kernel choose any other member before the leader, however large that is.
	ExposeStep()
	// StopStep signals the members. It spares the leader, and what the leader started less than recent ago.
	StopStep(sig syscall.Signal, recent time.Duration)
	// KillStep kills what the last StopStep signalled, and its descendants.
	KillStep()
	// RecallSessions moves back into the cgroup the members that a login has taken out of it.
	RecallSessions()
}

func (w *workload) prepareWrapUp() {
	if tree, ok := w.tree.(ciTree); ok && w.plan.Ending.WrapUp > 0 {
		tree.KillSingly()
	}
}

// diagnoses reports whether the result is to say what was running when cause ended the workload.
func (w *workload) diagnoses(cause report.Reason) bool {
	asUsual := cause == report.Exit || cause == report.Signal || (cause == report.Canceled && w.plan.Empty)
	return wire.TimedOut(cause) || (w.plan.Ending.CI && !asUsual && cause != report.OOM && cause != report.PIDs)
}

func (w *workload) signalStep(target ending.Target, sig syscall.Signal) {
	tree, ok := w.tree.(ciTree)
	if !ok { // the step then ends with the leader
		return
	}
	var recent time.Duration
	if w.machine.Cause() == report.OOM && !w.plan.Limits.Sampled() {
		recent = oomLag
	}
	job := tree.KillStep
	if target == ending.Step {
		w.mark("stop the step (" + signals.Name(sig) + ")")
		job = func() { tree.StopStep(sig, recent) }
	}
	w.onTree(&w.signals, job, func() {})
}

// holdSteps puts what a CI job has started since the last survey under its limits. It is called on a queue.
func (w *workload) holdSteps() {
	tree, ok := w.tree.(ciTree)
	if !ok || !w.plan.Ending.CI || w.within != nil {
		return
	}
	tree.RecallSessions()
	if w.plan.Ending.WrapUp > 0 {
		tree.ExposeStep()
	}
}
