package steps

import (
	"context"
	"io"
	"math"
	"os"
	"sync"
	"time"

	"github.com/contain/contain/internal/backend"
	"github.com/contain/contain/internal/state/journal"
	"github.com/contain/contain/internal/sys/relay"
	"github.com/contain/contain/internal/sys/serial"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

const (
	// slack is how long after the grace a guest may take to end its command. Then it is killed.
	slack = 20 * time.Second
	// drainPatience bounds the delivery of the last output of a step that has no host.
	drainPatience = 2 * time.Second
)

// A step is one command in a job. It belongs to the goroutine in run, which never waits for the host or the guest.
type step struct {
	job      *Job
	door     backend.Door
	isolated bool
	ctx      context.Context // done when the step is
	cancel   context.CancelFunc

	host     *wire.Supervisor
	requests <-chan wire.Request // nil once the host has gone, or has released the step
	outbox   serial.Queue
	unattend func()
	claims   []wire.Claim

	plan      *wire.Start
	guest     *guest
	leader    wire.Started
	gate      *os.File
	leaseLost chan struct{}
	overdue   <-chan time.Time
	due       time.Time
	hurried   context.Context // done when nobody waits for slow readers any more
	hurry     context.CancelFunc

	journal  *journal.Journal // nil once the result is written
	events   *os.File         // that an isolated guest writes
	copying  serial.Queue     // them to the journal
	relayed  []*relay.Parked  // by the host
	offered  []wire.Output    // in a release that has yet to be answered
	outputs  []*relay.Output
	activity relay.Meter
	// These say that the host owes the guest a Silence, or a Delivered.
	owesSilence, owesDelivery bool

	began   time.Time
	inquiry *inquiry // nil if the job has no companions, or they have answered
}

func newStep(j *Job, door backend.Door, host *wire.Supervisor) *step {
	s := &step{job: j, door: door, host: host, isolated: j.Start.Isolation.Plan != nil, leaseLost: make(chan struct{}), unattend: sync.OnceFunc(j.unattend)}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.hurried, s.hurry = context.WithCancel(door.Phases().Running)
	requests := make(chan wire.Request)
	s.requests = requests
	go func() {
		defer close(requests)
		for request, err := host.Receive(); err == nil; request, err = host.Receive() {
			select {
			case requests <- request:
			case <-s.ctx.Done():
				request.Release.Close()
				if request.Start != nil {
					closeAll(request.Start.Descriptors())
				}
			}
		}
	}()
	return s
}

func (s *step) run(description *wire.Job) {
	defer s.close()
	s.tell(wire.Notice{Entered: description})
	start := s.awaitStart()
	if start == nil {
		return
	}
	s.inquiry, s.began = s.job.inquire(), time.Now()
	if err := s.launch(start); err != nil {
		s.tell(wire.Notice{StartFailed: wire.Fail(wire.Supervising, err)})
		return
	}
	if start.Timeout > 0 {
		s.expectEnd(start.Timeout)
	}
	phases := s.door.Phases()
	stopping, killing, leaseLost := phases.Running.Done(), phases.Grace.Done(), (<-chan struct{})(s.leaseLost)
	for over := false; !over; {
		select {
		case request, ok := <-s.requests:
			if ok {
				s.fromHost(request)
			} else {
				s.hostLost()
			}
		case notice, ok := <-s.guest.notices:
			if over = !ok || notice.Refused != ""; over {
				s.guestLost()
			} else {
				over = s.fromGuest(notice)
			}
		case <-leaseLost:
			leaseLost = nil
			s.stop(wire.Graceful)
		case <-stopping:
			stopping = nil
			s.stop(wire.Graceful)
		case <-killing:
			killing = nil
			s.stop(wire.Forced)
			s.answerForHost() // which may be stopped, and must not hold the job up
		case <-s.overdue:
			s.guest.Kill()
		}
	}
}

// tell ignores failure: a host that has gone shows as the end of its requests.
func (s *step) tell(notice wire.Notice) {
	if s.requests != nil {
		s.outbox.Add(func() { _ = s.host.Send(notice) })
	}
}

func (s *step) stop(manner wire.Manner) {
	s.guest.send(wire.Request{Stop: &wire.Stop{Reason: report.LeaseLost, Manner: manner}})
	s.expectEnd(0)
}

// expectEnd holds the guest to an ending that begins that long from now. In a sandbox a command can keep it from running.
func (s *step) expectEnd(after time.Duration) {
	const never = math.MaxInt64 / 4
	due := time.Now().Add(min(after, never) + min(s.plan.Ending.Grace, never) + min(s.plan.Ending.BeforeStop, never) + slack)
	if s.overdue == nil || due.Before(s.due) {
		s.due, s.overdue = due, time.After(time.Until(due))
	}
}

func (s *step) fromHost(request wire.Request) {
	switch {
	case request.Break > 0:
		if request.Break <= len(s.relayed) {
			s.relayed[request.Break-1].Take().Close()
		}
		return
	case request.Start != nil:
		closeAll(request.Start.Descriptors())
		return
	case request.Release != nil: // a destination may be the caller's terminal, so the relays stay out here
		s.offered, request.Release.Outputs = append(s.offered, request.Release.Outputs...), nil
	case request.Stop != nil && request.Stop.Manner != wire.Noted:
		s.expectEnd(0)
	case request.Silence != nil:
		s.owesSilence = false
	case request.Delivered != nil:
		s.owesDelivery = false
	}
	s.guest.send(request)
}

func (s *step) hostLost() {
	s.requests = nil
	s.hurry()
	// Otherwise a process that prints as it cleans up would die of a broken pipe.
	for _, parked := range s.relayed {
		if source := parked.Take(); source != nil {
			s.relay(wire.Output{Source: source}, io.Discard)
		}
	}
	s.stop(wire.Graceful)
	s.answerForHost()
}

// answerForHost gives the guest what it is waiting for.
func (s *step) answerForHost() {
	if s.owesSilence {
		s.guest.send(wire.Request{Silence: new(s.activity.Silence())})
	}
	if s.owesDelivery {
		s.guest.send(wire.Request{Delivered: &wire.Delivery{Truncated: !s.drain() || (s.requests != nil && len(s.relayed) > 0)}})
	}
	s.owesSilence, s.owesDelivery = false, false
}

// fromGuest reports whether the step is over.
func (s *step) fromGuest(notice wire.Notice) (over bool) {
	switch {
	case notice.Started != nil:
		s.started(*notice.Started)
		return false
	case notice.StartFailed != nil:
		s.job.put(s.door, s.guest)
		over = true
	case notice.Finished != nil:
		if notice.Finished.Reusable {
			s.job.put(s.door, s.guest)
		} else {
			s.guest.dismiss()
		}
		s.finish(notice.Finished, s.isolated)
		return true
	case notice.Answer != nil && notice.Answer.Outcome != nil:
		s.released(notice)
		return false
	case notice.Ending != "":
		s.hurry()
	case notice.AskSilence:
		s.owesSilence = true
	case notice.Emptied:
		s.owesDelivery, s.overdue = true, nil // a slow reader may take any time
	}
	s.tell(notice)
	if s.requests == nil {
		s.answerForHost()
	}
	return over
}
