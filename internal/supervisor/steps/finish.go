package steps

import (
	"io"
	"os"
	"time"

	"github.com/contain/contain/internal/state/scratch"
	"github.com/contain/contain/internal/sys/relay"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// released takes over from the host, with its relays.
func (s *step) released(notice wire.Notice) {
	for _, parked := range s.relayed {
		parked.Take().Close()
	}
	for _, output := range s.offered {
		s.relay(output, s.job.Log)
	}
	if outcome := notice.Answer.Outcome; outcome.Leader != nil { // its leftovers are kept, with no deadline
		s.record(outcome, s.isolated)
		s.overdue = nil
	}
	s.tell(notice)
	s.outbox.Add(func() { s.host.Close() })
	s.requests, s.offered = nil, nil
	s.unattend()
	s.answerForHost()
}

// relay owns the output's files. Without a destination it writes to fallback.
func (s *step) relay(output wire.Output, fallback io.Writer) {
	to := fallback
	if output.Destination != nil {
		to = output.Destination
	}
	source, err := relay.Pollable(output.Source)
	if err != nil { // the pipe breaks
		output.Destination.Close()
		return
	}
	s.outputs = append(s.outputs, relay.Copy(to, source, &s.activity, func(error) { output.Destination.Close() }))
}

// drain delivers what the relays hold, and reports whether that was everything.
func (s *step) drain() (whole bool) {
	whole, s.outputs = relay.DrainAll(s.outputs, drainPatience), nil
	return whole
}

// guestLost does what the guest would have, had it lived.
func (s *step) guestLost() {
	s.guest.dismiss()
	s.gate.Close()
	result, complete := s.guest.Rescue(s.plan.Site.Cgroup, s.leader)
	why := "lost its supervisor inside the job"
	if !complete {
		why += "; processes that had detached themselves may run until the job ends"
	}
	result.Version, result.Backend, result.Reason = report.Version, s.plan.Site.Backend, report.SupervisorLost
	result.Guarantees.EscapeesHeld, result.Sandbox, result.Error = complete, s.job.Start.Isolation.Protections, &why
	if s.leader.PID == 0 {
		why = "the command " + why + ": a limit on its processes or memory may be too low"
		s.tell(wire.Notice{StartFailed: &wire.Failure{Text: why}})
		return
	}
	s.hurry()
	s.tell(wire.Notice{Ending: report.SupervisorLost})
	s.finish(&wire.Outcome{Report: result}, true)
}

func (s *step) finish(outcome *wire.Outcome, unrecorded bool) {
	outcome.Add(wire.Delivery{Truncated: !s.drain(), Unclean: wire.Fail(wire.Supervising, scratch.Disclaim(s.claims))})
	s.claims, outcome.Reusable = nil, false
	s.record(outcome, unrecorded)
	s.tell(wire.Notice{Finished: outcome})
}

// record closes the journal, and first writes the result unless the guest has.
func (s *step) record(outcome *wire.Outcome, unrecorded bool) {
	if s.journal == nil {
		return
	}
	if s.events != nil {
		_ = s.events.SetReadDeadline(time.Now().Add(drainPatience)) // it is a pipe, which takes one
		<-s.copying.Add(func() {})
	}
	s.addFindings(outcome)
	if unrecorded {
		s.journal.Finish(outcome, s.hurried.Done())
	}
	s.journal.Close()
	s.journal = nil
}

func (s *step) close() {
	s.cancel()
	s.hurry()
	s.unattend()
	if s.journal != nil {
		s.journal.Close()
	}
	closeAll([]*os.File{s.gate, s.events})
	(&wire.Release{Outputs: s.offered}).Close()
	for _, parked := range s.relayed {
		parked.Take().Close()
	}
	_ = scratch.Disclaim(s.claims) // of a command that never ran, whose host tries too
	_, _ = s.closeInquiry()        // likewise
	<-s.outbox.Add(func() { s.host.Close() })
}
