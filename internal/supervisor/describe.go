package supervisor

import (
	"slices"

	"github.com/contain/contain/internal/backend"
	"github.com/contain/contain/internal/diagnose/waits"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// describe adds to members their arguments, if those are wanted, and what they wait for. It is called on a queue.
func (w *workload) describe(members []report.Process, withWaits, withArgs bool) []report.Process {
	reported := slices.Clone(members) // first, since a search takes long enough for some to exit
	for i, p := range members {
		reported[i].PID, reported[i].Parent = w.reportedPID(p.PID), w.reportedPID(p.Parent)
	}
	for i, p := range waits.Describe(members, waits.Query{Waits: withWaits, Args: withArgs || w.plan.ShowArgs, Members: w.pids}) {
		if reported[i].Args = p.Args; p.WaitsFor != nil {
			wait := *p.WaitsFor
			wait.Holders = slices.Clone(wait.Holders)
			for h, holder := range wait.Holders {
				wait.Holders[h].PID = w.reportedPID(holder.PID)
			}
			reported[i].WaitsFor = &wait
		}
	}
	return reported
}

// reportedPID returns the number that the report gives a process. Only the leader's is known without a look at /proc.
func (w *workload) reportedPID(pid int) int {
	if tree, ok := w.tree.(backend.Namespaced); ok {
		return tree.InnerPID(pid)
	}
	return pid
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
