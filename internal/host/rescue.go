package host

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/contain/contain/internal/backend"
	"github.com/contain/contain/internal/backend/native"
	"github.com/contain/contain/internal/state/protected"
	"github.com/contain/contain/internal/state/registry"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// ErrSupervisorLost is matched by [Outcome.Lost].
var ErrSupervisorLost = errors.New("lost its supervisor")

// rescue ends the workload without its supervisor, whose lease ended with cause.
func (p *plan) rescue(leader wire.Started, cause error) (o Outcome) {
	p.link.kill()
	death := p.link.wait()
	switch {
	case errors.Is(cause, wire.ErrProtocol):
		death = cause
	case p.link.watchdog.fired():
		death = errors.New("it did not respond")
	case death == nil:
		death = errors.New("it exited")
	}
	var adopter *native.Adopter
	if p.wrapper != nil {
		adopter = p.wrapper.Adopter
	}
	remains, complete := native.Remains(p.place.Site, leader, adopter, true)
	if o.Lost = fmt.Errorf("%w: %w", ErrSupervisorLost, death); !complete {
		o.Lost = fmt.Errorf("%w; processes that had detached themselves may still be running", o.Lost)
	}
	r := &o.Report
	*r = backend.Rescue(context.Background(), remains, leader.PID)
	r.Version, r.Backend, r.Reason = report.Version, p.place.Site.Backend, report.SupervisorLost
	r.Guarantees.EscapeesHeld, r.Sandbox, r.Error = complete, protected.Check(p.Start.Isolation), new(o.Lost.Error())
	return o
}

// takeOver is all that the supervisor would have done at the end.
func (s *Session) takeOver(cause error) Outcome {
	o := s.rescue(s.leader, cause)
	s.hurry(report.SupervisorLost)
	o.Add(s.deliver())
	o.Add(wire.Delivery{Unclean: wire.Fail(wire.Supervising, s.removeClaims())})
	s.journal.Finish(&o.Outcome, s.hurried)
	_ = s.withEntry(func(entry registry.Entry) error { // the name may have passed to another
		record, err := entry.Record()
		if err != nil {
			return err
		}
		record.Ended, record.Report = time.Now(), &o.Report
		return entry.Settle(record)
	})
	return o
}
