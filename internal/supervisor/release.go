package supervisor

import (
	"errors"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/state/journal"
	"github.com/contain/contain/internal/sys/relay"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// drainPatience bounds the delivery of the last output, which nobody is there to cancel.
const drainPatience = 5 * time.Second

// release takes over from the host.
func (w *workload) release(release *wire.Release, answer func(*wire.Answer)) {
	if w.machine.Ending() {
		release.Close()
		if !w.machine.Done() {
			answer(refusalIf(true, errors.New("the workload is already ending")))
		} else {
			answer(refusalIf(true, syscall.ESRCH))
		}
		return
	}
	w.host.alone, w.terminated = true, w.system.standAlone(w.endingThreads())
	w.dropRelayed()
	for _, output := range release.Outputs {
		to := w.within.log()
		if output.Destination != nil {
			to = output.Destination
		}
		// The host is about to let go, so a failure can only break the pipe.
		isTerminal := w.isTerminal(output.Source)
		_ = w.relay(to, output.Source, func(err error) {
			output.Destination.Close()
			if err != nil && isTerminal {
				go w.post(func() { w.hangUp(nil) })
			}
		})
	}
	if socket := w.plan.Naming.Notify; socket != nil {
		go dropMessages(socket)
	}
	if w.host.offered {
		w.keep(release, answer)
		return
	}
	if len(w.relayed) > 0 { // only the host knew of the last output
		w.machine.Resumed(time.Now())
	}
	w.heard(0) // the host will answer no question now
	released := &wire.Answer{Outcome: &wire.Outcome{Report: report.Report{Version: report.Version, Backend: w.result.Backend, Kept: true, Sandbox: w.result.Sandbox}}}
	if release.Keeper == nil {
		answer(released)
		return
	}
	handover := w.handover()
	handover.Journal, handover.Diagnosis = w.plan.Journal, w.plan.Diagnosis
	w.disk.Add(func() {
		w.entrust(release.Keeper, handover)
		w.post(func() { answer(released) })
	})
}

// handover is what a keeper needs to end the workload.
func (w *workload) handover() *wire.Handover {
	isolation := w.plan.Isolation
	isolation.Plan = nil
	return &wire.Handover{Site: w.plan.Site, Leader: w.tree.Leader(), Isolation: isolation, Claims: w.claims}
}

// keep writes the result of a run whose leftovers stay. They have no deadline, and cannot be idle.
func (w *workload) keep(release *wire.Release, answer func(*wire.Answer)) {
	w.result.Kept, w.deadline, w.idle = true, nil, config.Idle{}
	w.machine.Watch(w.idle, w.plan.Limits, time.Now())
	if limit := w.plan.Timeout; limit > 0 { // which still bounds the wait for the report's reader
		time.AfterFunc(limit-time.Since(w.began), w.hurry)
	}
	w.machine.Record(false, time.Now())
	w.dropHook()
	outcome, finished := w.outcome(), w.journal
	outcome.Add(release.Delivery)
	handover := w.handover()
	w.journal, _ = journal.Open(wire.Journal{})
	w.disk.Add(func() {
		outcome.Include(w.findings())
		// Leftovers were asked for, a listing was not: they are kept even without one.
		if w.plan.Naming.IfKept && w.naming.register() == nil {
			w.naming.serve(w.control)
		}
		finished.Finish(outcome, w.hurried.Done())
		finished.Close()
		if release.Keeper != nil {
			w.entrust(release.Keeper, handover)
		}
		w.post(func() { answer(&wire.Answer{Outcome: outcome}) })
	})
}

// relay copies from a pipe or terminal, which it owns, until the workload has finished.
func (w *workload) relay(to io.Writer, from *os.File, finished func(error)) error {
	from, err := relay.Pollable(from)
	if err == nil {
		if w.isTerminal(from) {
			w.terminal.Store(from)
		}
		w.outputs = append(w.outputs, relay.Copy(to, from, &w.activity, finished))
	}
	return err
}

func (w *workload) dropRelayed() {
	for _, parked := range w.relayed {
		parked.Take().Close()
	}
}

// dropMessages reads a datagram socket until it is closed, lest its senders block.
func dropMessages(socket *os.File) {
	for message := make([]byte, 1); ; {
		if _, err := socket.Read(message); err != nil && !errors.Is(err, io.EOF) { // which is an empty message
			return
		}
	}
}
