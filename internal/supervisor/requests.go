package supervisor

import (
	"errors"
	"io"
	"math"
	"os"
	"syscall"
	"time"

	"github.com/contain/contain/internal/backend"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

var errEnding = errors.New("it is ending")

// hostState is how a workload stands with its host.
type hostState struct {
	alone     bool // it has gone, or has released the workload
	offered   bool // it was told that it may keep the leftovers
	suspended bool // it was told that the leader had stopped
	finished  bool // it was sent the outcome, which is the last notice
	hasResult bool // it has acknowledged that

	asked    time.Time      // of an AskSilence that is still open
	answers  []*wire.Notice // to its requests, in order; one that is not ready has no Answer
	delivery *wire.Delivery
}

// tell sends a notice, if there still is a host to read it.
func (w *workload) tell(notice wire.Notice) (sent bool) {
	if sent = !w.host.alone && !w.host.finished; sent {
		w.notify(notice)
	}
	return sent
}

func (w *workload) handle(request wire.Request) {
	switch {
	case request.Acknowledge:
		w.host.hasResult = true
	case w.host.alone || w.host.finished: // it crossed with the release, or the end
		request.Release.Close()
		if request.Stop != nil {
			w.hurry()
		}
	case request.Stop != nil:
		w.stop(*request.Stop)
	case request.Break > 0 && request.Break <= len(w.relayed):
		if source := w.relayed[request.Break-1].Take(); w.isTerminal(source) {
			w.hangUp(source)
		} else {
			source.Close()
		}
	case request.Silence != nil:
		w.heard(*request.Silence)
	case request.Delivered != nil:
		w.host.delivery = request.Delivered
	case request.Ready:
		w.nextAnswer()(refusalIf(!w.becomeReady(), errEnding))
	case request.Signal != nil:
		w.signalLeader(*request.Signal, w.nextAnswer())
	case request.Inspect != nil:
		w.inspect(*request.Inspect, w.nextAnswer())
	case request.Release != nil:
		w.release(request.Release, w.nextAnswer())
	}
}

// nextAnswer returns the function that gives the answer to a request. Answers are sent in the order of the requests.
func (w *workload) nextAnswer() func(*wire.Answer) {
	h, notice := &w.host, &wire.Notice{}
	h.answers = append(h.answers, notice)
	return func(answer *wire.Answer) {
		for notice.Answer = answer; len(h.answers) > 0 && h.answers[0].Answer != nil && !h.finished; h.answers = h.answers[1:] {
			w.notify(*h.answers[0])
		}
	}
}

func refusalIf(refused bool, err error) *wire.Answer {
	if !refused {
		return &wire.Answer{}
	}
	return &wire.Answer{Failure: wire.Fail(wire.Supervising, err)}
}

func (w *workload) stop(stop wire.Stop) {
	switch {
	case stop.Manner == wire.Noted:
		w.machine.Note(stop.Reason)
		w.nextAnswer()(refusalIf(w.machine.Done(), syscall.ESRCH))
	case stop.Manner == wire.Forced:
		w.machine.Kill(stop.Reason)
	case stop.Reason == report.Canceled:
		w.machine.Request(stop.Signal, time.Now())
	default:
		w.machine.Stop(stop.Reason)
	}
}

func (w *workload) signalLeader(sig syscall.Signal, answer func(*wire.Answer)) {
	var err error
	if w.leader != nil || !w.onTree(&w.signals, func() { err = w.tree.SignalLeader(sig) }, func() {
		if errors.Is(err, os.ErrProcessDone) {
			err = syscall.ESRCH
		}
		answer(refusalIf(err != nil, err))
	}) {
		answer(refusalIf(true, syscall.ESRCH))
	}
}

func (w *workload) inspect(wanted wire.Inspect, answer func(*wire.Answer)) {
	found := &wire.Answer{}
	if !w.onTree(&w.views, func() {
		if wanted.Members {
			found.Members, _ = w.tree.Members(math.MaxInt)
		} else {
			found.Activity = w.tree.Sample(backend.IO)
		}
	}, func() { answer(found) }) {
		answer(found)
	}
}

// hostLost follows the end of the lease.
func (w *workload) hostLost() {
	w.hurry()
	if w.requests = nil; w.host.alone {
		return
	}
	w.host.alone = true
	// Otherwise a process that prints as it cleans up would die of a broken pipe.
	for _, parked := range w.relayed {
		if source := parked.Take(); source != nil && !w.machine.Done() {
			_ = w.relay(io.Discard, source, nil) // failing that, the pipe breaks
		}
	}
	if sig := parentDeathSignal(w.plan.Sys); sig != 0 {
		w.signalLeader(sig, func(*wire.Answer) {})
	}
	w.machine.Stop(report.LeaseLost)
}

// becomeReady reports false if that is too late.
func (w *workload) becomeReady() bool {
	starting := w.machine.Starting()
	ready := w.machine.Ready()
	if starting && ready {
		w.journal.Event(report.Event{Kind: report.EventReady})
	}
	return ready
}
