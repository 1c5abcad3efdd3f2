package host

import (
	"errors"
	"math"
	"os"
	"syscall"
	"time"

	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/host/stdio"
	"github.com/contain/contain/internal/sys/serial"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// Leader identifies the workload's leader.
func (s *Session) Leader() wire.Started { return s.leader }

// Done is closed when the run is over.
func (s *Session) Done() <-chan struct{} { return s.done }

// Wait returns the outcome once the run is over.
func (s *Session) Wait() *Outcome {
	<-s.done
	return &s.outcome
}

// AwaitReady returns when the workload is ready, or else says what was missing. It is then being ended.
func (s *Session) AwaitReady() error {
	if s.watch == nil {
		return nil
	}
	s.keepAwake(prodInterval, s.watch.Over())
	return s.watch.Missing()
}

// Signal sends a signal to the leader alone.
func (s *Session) Signal(sig syscall.Signal) error {
	_, err := s.link.ask(wire.Request{Signal: &sig}, launchPatience)
	if errors.Is(err, syscall.ESRCH) {
		return os.ErrProcessDone
	}
	return err
}

// Stop begins the ending, with sig as the stop signal unless that is 0.
func (s *Session) Stop(sig syscall.Signal) error {
	return s.end(wire.Stop{Reason: report.Canceled, Signal: sig})
}

// Kill ends the workload with no grace.
func (s *Session) Kill() error { return s.end(wire.Stop{Reason: report.Canceled, Manner: wire.Forced}) }

func (s *Session) end(stop wire.Stop) error {
	s.hurry(stop.Reason)
	s.expectEnd()
	late := serial.Closed(s.emptied) // only the output is left
	if err := s.link.send(wire.Request{Stop: &stop}, nil); err != nil || !late {
		return err
	}
	return s.link.tooLate()
}

// NoteCancel puts a cancellation on record, for a caller that has its own way of stopping the leader.
func (s *Session) NoteCancel() error {
	s.hurry(report.Canceled)
	_, err := s.link.ask(wire.Request{Stop: &wire.Stop{Reason: report.Canceled, Manner: wire.Noted}}, launchPatience)
	return err
}

// Overtaken reports whether any request has found that the workload had ended.
func (s *Session) Overtaken() bool { return s.link.overtaken.Load() }

// Release hands the workload, and the relays of its output, to the supervisor.
func (s *Session) Release() error {
	s.wrapper.CatchUp() // or a request to stop would be lost
	return s.release(false)
}

func (s *Session) release(leftovers bool) error {
	if serial.Closed(s.emptied) {
		return os.ErrProcessDone
	}
	keeper, done, err := s.findKeeper()
	if err != nil {
		if leftovers { // there is nobody to tell, and nothing stays without a keeper
			_ = s.Kill()
		}
		return err
	}
	defer done()
	patience := launchPatience
	if leftovers {
		patience = math.MaxInt64 // the answer waits for the report's reader
	}
	return s.streams.HandOver(s.hurried, s.emptied, leftovers, func(outputs []wire.Output, failed error) error {
		release := &wire.Release{Keeper: keeper, Outputs: outputs, Delivery: wire.Delivery{Stream: streamFailure(failed)}}
		_, err := s.link.ask(wire.Request{Release: release}, patience)
		if errors.Is(err, syscall.ESRCH) {
			return os.ErrProcessDone
		}
		return err
	})
}

// Wake continues the supervisor, in case it has been stopped.
func (s *Session) Wake() { s.link.wake() }

// Lasts reports whether the run goes on after its leader, for leftovers that it waits for or a slow
// reader of its output. If so, a wrapper still suspends itself on Ctrl-Z.
func (s *Session) Lasts() bool {
	if s.plan.Ending.Leftovers == config.Wait {
		if members, _ := s.link.members(); len(members) > 0 {
			return true
		}
	}
	if len(s.plan.Relayed) == 0 {
		return false
	}
	select {
	case <-s.done:
		return false
	case <-time.After(stdio.Patience): // for a pager, say
		return true
	}
}
