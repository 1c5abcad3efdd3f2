package host

import (
	"errors"
	"math"
	"os"
	"sync"
	"time"

	"github.com/contain/contain/internal/sandbox/layer"
	"github.com/contain/contain/internal/sys/relay"
	"github.com/contain/contain/internal/sys/serial"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// A Session is a running workload. Its methods may be called concurrently, and
// return [os.ErrProcessDone] when there is nothing left for them to act on.
type Session struct {
	*run
	leader wire.Started

	hurrying sync.Once
	hurried  chan struct{} // closed when nobody waits for slow readers any more
	why      report.Reason // set before that
	emptied  chan struct{} // closed when the tree is gone, or no longer the host's

	// deliver finishes the host's part, once.
	deliver   func() wire.Delivery
	streamErr error

	done    chan struct{}
	outcome Outcome
}

func newSession(r *run, leader wire.Started) *Session {
	s := &Session{run: r, leader: leader, hurried: make(chan struct{}), emptied: make(chan struct{}), done: make(chan struct{})}
	s.deliver = sync.OnceValue(s.finishOwnPart)
	if r.wrapper != nil {
		r.wrapper.Start(s, r.config.Streams.Stdin == os.Stdin, r.config.Streams.Stdout == os.Stdout)
	}
	r.streams.Start(func(source int) { _ = r.link.send(wire.Request{Break: source + 1}, nil) }) // the workload may have ended
	if r.watch != nil {
		go r.watch.Run(s.sayReady)
	}
	go s.follow()
	return s
}

// follow lasts until everything is cleaned up, whether or not anyone waits.
func (s *Session) follow() {
	defer close(s.done)
	// The supervisor keeps these times. The host only sees to it that it is running by then.
	if limit := s.plan.Timeout; limit > 0 {
		defer time.AfterFunc(limit, s.expectEnd).Stop()
	}
	if limit := s.plan.Idle.Timeout; limit > 0 {
		go s.keepAwake(max(limit, prodInterval), s.link.over)
	}
	outcome, err := s.listen()
	s.link.end()
	if err != nil {
		s.outcome = s.takeOver(err)
	} else {
		s.deliver()
		s.outcome = Outcome{Outcome: *outcome, Released: outcome.Report.Kept && outcome.Leader == nil}
		s.outcome.Lost = lostInJob(&outcome.Report)
		s.dismiss(outcome)
	}
	if s.outcome.Stream = s.streamErr; serial.Closed(s.hurried) {
		s.outcome.Hurry = s.why
	}
	s.close(&s.outcome.Report)
}

// listen returns the outcome, once the workload has finished or been released.
func (s *Session) listen() (*wire.Outcome, error) {
	for {
		notice, err := s.link.receive()
		switch {
		case err != nil:
			return nil, err
		case notice.Finished != nil:
			return notice.Finished, nil
		case notice.Answer != nil && notice.Answer.Outcome != nil:
			return notice.Answer.Outcome, nil
		case notice.Ending != "":
			s.hurry(notice.Ending)
		case notice.AskSilence:
			_ = s.link.send(wire.Request{Silence: new(s.streams.Silence())}, nil) // a failure shows at the next notice
		case notice.Emptied:
			go func() { _ = s.link.send(wire.Request{Delivered: new(s.deliver())}, nil) }()
		case notice.Keeping:
			go s.release(true) //nolint:errcheck // if it fails, the workload is ending and Finished follows
		case notice.Suspended != 0 && s.wrapper != nil:
			s.wrapper.Mirror(notice.Suspended)
		}
	}
}

// finishOwnPart delivers the last output. What a workload said before it exited
// still counts, so readiness is given up only then.
func (s *Session) finishOwnPart() (delivery wire.Delivery) {
	close(s.emptied)
	if s.job != nil {
		defer layer.Remember(s.job.Layer)
	}
	if delivery.Truncated, s.streamErr = s.streams.Deliver(s.hurried); !delivery.Truncated {
		delivery.Stream = streamFailure(s.streamErr)
	}
	if s.watch != nil {
		s.watch.GiveUp()
		<-s.watch.Over()
	}
	if s.place.MovedHost {
		delivery.Unclean = wire.Fail(wire.Supervising, s.place.MoveBack())
	}
	return delivery
}

// streamFailure takes a reader that has left for one that has had enough.
func streamFailure(err error) *wire.Failure {
	if relay.BrokenPipe(err) {
		return nil
	}
	return wire.Fail(wire.Supervising, err)
}

func (s *Session) dismiss(outcome *wire.Outcome) {
	if outcome.Waiting {
		_ = s.link.lease.Send(wire.Request{Acknowledge: true}) // its work is done, dead or alive
	}
	switch {
	case outcome.Report.Kept:
		s.link.leave()
	case outcome.Reusable && !s.place.MovedSupervisor && s.Pool.put(s.link.process, s.place):
	default:
		_ = s.link.wait() // the result is in, however it exits
		s.place.AwaitGone()
	}
	s.place.Release()
}

func (s *Session) hurry(why report.Reason) {
	s.hurrying.Do(func() {
		s.why = why
		close(s.hurried)
		if why == report.NotReady && s.watch != nil {
			s.watch.GiveUp() // while what is missing is still the workload's own doing
		}
	})
}

// expectEnd holds the supervisor to an ending that is due.
func (s *Session) expectEnd() {
	const slack = 30 * time.Second
	const most = math.MaxInt64 / 8
	e := s.plan.Ending
	patience := min(e.Grace, most) + min(e.BeforeStop, most) + wire.KillLimit + slack
	if e.WrapUp > 0 { // the step has a grace before it, and the leader another after it
		patience += min(e.WrapUp, most) + min(e.Grace, most)
	}
	s.link.watchdog.arm(patience)
}

func (s *Session) keepAwake(every time.Duration, until <-chan struct{}) {
	for {
		select {
		case <-until:
			return
		case <-time.After(every):
			s.Wake()
		}
	}
}

func (s *Session) sayReady() error {
	if _, err := s.link.ask(wire.Request{Ready: true}, launchPatience); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return errors.New("it became ready too late")
	}
	return nil
}
