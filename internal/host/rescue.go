package host

import (
	"errors"

	"github.com/contain/contain/internal/backend/native"
	"github.com/contain/contain/internal/state/registry"
	"github.com/contain/contain/internal/supervisor/keeper"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// ErrSupervisorLost is matched by [Outcome.Lost].
var ErrSupervisorLost = keeper.ErrSupervisorLost

// rescue ends the workload without its supervisor, whose lease ended with cause.
func (r *run) rescue(leader wire.Started, cause error) (o Outcome) {
	r.link.kill()
	death := r.link.wait()
	switch {
	case errors.Is(cause, wire.ErrProtocol):
		death = cause
	case r.link.watchdog.fired():
		death = errors.New("it did not respond")
	case death == nil:
		death = errors.New("it exited")
	}
	var adopter *native.Adopter
	if r.wrapper != nil {
		adopter = r.wrapper.Adopter
	}
	o.Report, o.Lost = keeper.Rescue(&wire.Handover{Site: r.place.Site, Leader: leader, Isolation: r.plan.Isolation}, adopter, death)
	return o
}

// takeOver is all that the supervisor would have done at the end.
func (s *Session) takeOver(cause error) Outcome {
	o := s.rescue(s.leader, cause)
	s.hurry(report.SupervisorLost)
	o.Add(s.deliver())
	o.Add(wire.Delivery{Unclean: wire.Fail(wire.Supervising, s.removeClaims())})
	recorded := o.Report
	if s.journal.Finish(&o.Outcome, s.hurried) { // the supervisor had the result, and was writing it
		o.Lost = lostInJob(&o.Report)
	}
	if !o.Report.Kept { // what was kept has now been killed
		recorded = o.Report
	}
	s.settle(&recorded)
	return o
}

// settle completes the record of a workload that the host has rescued, if it has one.
func (r *run) settle(result *report.Report) {
	_ = r.withEntry(func(entry registry.Entry) error { // the name may have passed to another
		record, err := entry.Record()
		if err != nil {
			return err
		}
		return entry.Settle(keeper.Conclude(record, result))
	})
}
