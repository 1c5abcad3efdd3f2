package supervisor

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/contain/contain/internal/backend"
	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// watchCompanions ends the workload if one of them dies. Without its gateway it
// could reach nothing, and without its watcher it could open no file.
func (w *workload) watchCompanions() {
	if tree, ok := w.tree.(backend.Accompanied); ok {
		tree.WatchCompanions(func() { w.post(func() { w.machine.Stop(report.HelperLost) }) }, w.journal.Audit)
	}
}

// permit has the gateway change the allowed hosts, and returns them. It is not for the loop.
func (w *workload) permit(change wire.Permit) ([]string, error) {
	tree, ok := w.tree.(backend.Accompanied)
	if !ok || !slices.ContainsFunc(w.plan.Companions, func(c wire.Companion) bool { return c.Gateway != nil && !c.Gateway.Open }) {
		return nil, config.Unsupported("it has no sandbox with a network of its own")
	}
	all, lost := tree.Findings(wire.Brief{Permit: &change})
	for _, f := range all {
		if f.Permitted != nil && f.Permitted.Refusal != "" {
			return nil, errors.New(f.Permitted.Refusal)
		} else if f.Permitted != nil {
			return f.Permitted.Hosts, nil
		}
	}
	return nil, cmp.Or(lost, errors.New("its network gateway does not answer"))
}

// companions returns the tree if it has any. A command in a job has the job's.
func (w *workload) companions() (backend.Accompanied, bool) {
	plan := w.plan
	if w.within != nil {
		plan = w.within.owner.plan
	}
	tree, ok := w.tree.(backend.Accompanied)
	return tree, ok && len(plan.Companions) > 0
}

// findings asks the workload's companions, if it has any, what they have found so far.
// It waits for them, so it is not for the loop.
func (w *workload) findings() ([]wire.Findings, error) {
	if tree, ok := w.companions(); ok {
		return tree.Findings(wire.Brief{})
	}
	return nil, nil
}

// dismissCompanions ends them once they have passed on what the workload left with
// them. The loop goes on meanwhile, so a timeout or a stop cuts that short.
func (w *workload) dismissCompanions() (all []wire.Findings, lost error) {
	tree, ok := w.companions()
	if !ok {
		return nil, nil
	}
	ctx, cut := context.WithCancel(w.ctx)
	defer cut()
	finished := false
	go func() {
		all, lost = backend.AwaitCompanions(ctx, tree)
		w.post(func() { finished = true })
	}()
	w.stepUntil(func() bool { return finished || w.unwanted != "" }, 0)
	w.stepUntil(func() bool { return finished }, backend.LastBytesPatience(w.unwanted))
	cut()
	w.stepUntil(func() bool { return finished }, 0)
	return all, lost
}
