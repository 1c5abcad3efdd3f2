package supervisor

import (
	"errors"
	"syscall"

	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// signalForClient signals the leader, on the goroutine of a request from the control socket.
func (w *workload) signalForClient(sig syscall.Signal) error {
	answers := make(chan *wire.Answer, 1)
	w.post(func() { w.signalLeader(sig, func(answer *wire.Answer) { answers <- answer }) })
	select {
	case answer := <-answers:
		if err := answer.Failure.Err(); !errors.Is(err, syscall.ESRCH) {
			return err
		}
	case <-w.tending.Done():
		select {
		case answer := <-answers: // the signal may be what ended it
			return answer.Failure.Err()
		case <-w.ctx.Done():
		}
	}
	return errors.New("its leader has exited")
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
