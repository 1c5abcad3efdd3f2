package supervisor

import (
	"github.com/contain/contain/internal/backend"
	"github.com/contain/contain/internal/diagnose/waits"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// describe adds to members their arguments, if those are wanted, and what they wait for. It is called on a queue.
func (w *workload) describe(members []report.Process, withWaits, withArgs bool) []report.Process {
	return waits.Describe(members, waits.Query{Waits: withWaits, Args: withArgs || w.plan.ShowArgs, Members: w.pids})
}

// pids lists every member. It is called on a queue.
func (w *workload) pids() (pids []int) {
	_, readings := backend.Survey(w.tree, 0)
	for _, r := range readings {
		pids = append(pids, r.PID)
	}
	return pids
}

// diagnosisThreads is how many threads a workload's diagnosis can take.
func diagnosisThreads(c *wire.Start) (n int) {
	if c.Timeout > 0 || c.Idle.Timeout > 0 || c.Limits.Metered() || c.Ready != nil || c.Naming.Name != "" || c.ShowArgs {
		n++ // a description that is stuck is left behind
	}
	if c.Diagnosis.Recorded() || c.Limits.Sampled() {
		n++ // surveys go on during the ending
	}
	if c.BeforeStop != "" {
		n++
	}
	return n
}

// diagnosisDescriptors is how many it can have open at once.
func diagnosisDescriptors(c *wire.Start) (n int) {
	if c.Diagnosis.Recorded() || c.Limits.Sampled() {
		n++
	}
	if c.BeforeStop != "" {
		n += 8 // to start its supervisor
	}
	return n
}
