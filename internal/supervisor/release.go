package supervisor

import (
	"errors"
	"io"
	"os"
	"time"

	"github.com/contain/contain/internal/idle"
	"github.com/contain/contain/internal/journal"
	"github.com/contain/contain/internal/lease"
	"github.com/contain/contain/internal/relay"
	"github.com/contain/contain/report"
)

// drainPatience bounds the delivery of the last output, which nobody is there to cancel.
const drainPatience = 5 * time.Second

// release takes over from the host.
func (w *workload) release(release *lease.Release) error {
	if w.machine.Ending() {
		closeOutputs(release)
		return errors.New("the workload is already ending")
	}
	w.naming.released(w)
	w.alone = true
	w.self.standAlone()
	w.dropRelayed()
	for _, output := range release.Outputs {
		to := io.Discard
		if output.Destination != nil {
			to = output.Destination
		}
		// The host is about to let go, so a failure can only break the pipe.
		_ = w.relay(to, output.Source, func(error) { output.Destination.Close() })
	}
	if !w.offered {
		w.watchIdle(release.Idle)
		return nil
	}
	// The run is over and the host reports it. What is left has no deadline.
	w.result.Kept, w.deadline = true, nil
	w.journal.Close()
	w.journal, _ = journal.Open(journal.Destinations{})
	return nil
}

// relay copies from a pipe or terminal, which it owns, until the workload has finished.
func (w *workload) relay(to io.Writer, from *os.File, finished func(error)) error {
	from, err := relay.Pollable(from)
	if err == nil {
		w.outputs = append(w.outputs, relay.Copy(to, from, &w.activity, finished))
	}
	return err
}

// inheritRelayed drains the streams that a lost host was relaying. Otherwise a
// process that prints as it cleans up would die of a broken pipe.
func (w *workload) inheritRelayed() {
	for _, parked := range w.relayed {
		if source := parked.Take(); source != nil {
			_ = w.relay(io.Discard, source, nil) // failing that, the pipe breaks
		}
	}
}

func (w *workload) dropRelayed() {
	for _, parked := range w.relayed {
		parked.Take().Close()
	}
}

// watchIdle enforces an idle timeout, on the output that the supervisor relays.
func (w *workload) watchIdle(policy idle.Policy) {
	if policy.Timeout == 0 {
		return
	}
	sample := func() (s idle.Sample) {
		w.post(func() { s = w.tree.Sample() })
		return s
	}
	go func() {
		if policy.Wait(w.ctx, &w.activity, sample) {
			w.post(func() { w.machine.Stop(report.Idle) })
		}
	}()
}

// drain delivers what the relays hold, and reports whether that was everything.
func (w *workload) drain() (whole bool) {
	if len(w.outputs) == 0 {
		return true
	}
	for _, output := range w.outputs {
		output.Drain()
	}
	limit := time.After(drainPatience)
	for _, output := range w.outputs {
		select {
		case <-output.Done():
		case <-limit:
			return false
		}
	}
	return true
}
