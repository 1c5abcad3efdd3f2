package supervisor

import (
	"github.com/contain/contain/internal/backend"
	"github.com/contain/contain/internal/sys/serial"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// watchCompanions ends the workload if one of them dies. Without its gateway it
// could reach nothing, and without its watcher it could open no file.
func (w *workload) watchCompanions() {
	if tree, ok := w.tree.(backend.Accompanied); ok {
		tree.WatchCompanions(func() { w.post(func() { w.machine.Stop(report.HelperLost) }) })
	}
}

// findings asks the workload's companions, if it has any. It waits for them, so it is not for the loop.
func (w *workload) findings(last bool) ([]wire.Findings, error) {
	if tree, ok := w.tree.(backend.Accompanied); ok && len(w.config.Companions) > 0 {
		return tree.Findings(wire.Brief{Ask: !last, Finish: last})
	}
	return nil, nil
}

// dismissCompanions ends them, and keeps the loop going meanwhile.
func (w *workload) dismissCompanions() (all []wire.Findings, lost error) {
	if len(w.config.Companions) > 0 {
		w.await(new(serial.Queue), func() { all, lost = w.findings(true) }, 0)
	}
	return all, lost
}
