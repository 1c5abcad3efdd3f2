package supervisor

import (
	"errors"
	"math"

	"github.com/contain/contain/internal/lease"
	"github.com/contain/contain/internal/registry"
	"github.com/contain/contain/report"
)

var errEnding = errors.New("it is ending")

// control carries out a request from the control socket, on that request's goroutine.
func (w *workload) control(op registry.Op) (*registry.Snapshot, error) {
	switch op {
	case registry.Inspect:
		snapshot := &registry.Snapshot{Phase: registry.Stopping}
		w.post(func() { snapshot = w.snapshot() })
		snapshot.Memory = memoryInUse(w.config.Site, snapshot.Members)
		return snapshot, nil
	case registry.Ready:
		if !w.post(func() { w.naming.starting = false }) {
			return nil, errEnding
		}
	case registry.Stop:
		w.post(func() { w.stop(lease.Stop{Reason: report.Canceled}) })
	case registry.Kill:
		w.post(func() { w.stop(lease.Stop{Reason: report.Canceled, Manner: lease.Forced}) })
	case registry.Pause:
		return nil, w.pause()
	case registry.Resume:
		return nil, w.resume()
	case registry.Ping, registry.Wait:
	}
	return nil, nil //nolint:nilnil // only Inspect has a snapshot
}

func (w *workload) snapshot() *registry.Snapshot {
	sample := w.glance()
	s := &registry.Snapshot{Phase: registry.Running, CPU: &report.Duration{Duration: sample.CPU}, LogLost: w.naming.log.lost()}
	s.Members, _ = w.tree.Members(math.MaxInt)
	switch {
	case w.machine.Ending():
		s.Phase = registry.Stopping
	case sample.Paused:
		s.Phase = registry.Paused
	case w.naming.starting:
		s.Phase = registry.Starting
	}
	return s
}
