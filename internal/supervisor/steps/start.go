package steps

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"

	"github.com/contain/contain/internal/state/journal"
	"github.com/contain/contain/internal/sys/relay"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// awaitStart returns the host's command, or nil if there is to be none.
func (s *step) awaitStart() *wire.Start {
	for {
		select {
		case request, ok := <-s.requests:
			if request.Claim != nil {
				s.claims = append(s.claims, *request.Claim)
				continue
			}
			request.Release.Close()
			if !ok || request.Start != nil {
				return request.Start
			}
		case <-s.door.Phases().Running.Done():
			s.tell(wire.Notice{StartFailed: wire.Fail(wire.Supervising, errEnding)})
			return nil
		}
	}
}

// launch passes the command to a guest, less what stays with the job's supervisor.
func (s *step) launch(start *wire.Start) (err error) {
	s.plan = start
	for _, source := range start.Relayed {
		s.relayed = append(s.relayed, relay.Park(source))
	}
	s.journal, err = journal.Open(start.Journal)
	own := start.Journal
	inner := *start
	inner.Relayed, inner.LeasePID, inner.Journal = nil, 0, wire.Journal{}
	inner.Diagnosis.Timeline, inner.Diagnosis.Summary = wire.Journal{}, wire.Journal{}
	needed, pipes := inner.Descriptors(), []*os.File(nil)
	if err == nil {
		pipes, err = s.attachAccounts(&inner.Diagnosis)
	}
	lent := slices.Concat(needed, pipes)
	defer func() {
		if err != nil {
			closeAll(lent)
		}
	}()
	if err := cmp.Or(err, s.check(&inner, needed), s.job.Watch(s.ctx, start.LeasePID, func() { close(s.leaseLost) })); err != nil {
		return err
	}
	inner.Reuse, inner.Inheritance.NoDescriptors = true, true
	inner.Step = &wire.Step{Search: s.job.variable("PATH"), Sandboxed: s.job.Start.Isolation.Protections != nil}
	inner.Isolation.Protections = s.job.Start.Isolation.Protections
	inner.Sys = cmp.Or(inner.Sys, &syscall.SysProcAttr{})
	s.settleUser(inner.Sys)
	if s.isolated {
		err = s.openPipes(&inner, own.Events != nil)
		lent = append(lent, inner.Step.Gate, inner.Journal.Events)
	} else {
		inner.Journal, inner.Diagnosis = own, start.Diagnosis
	}
	if err == nil {
		s.guest, err = s.job.take(s.door)
	}
	if err == nil {
		s.guest.send(wire.Request{Start: &inner})
		s.guest.outbox.Add(func() { closeAll(lent) })
	}
	return err
}

// check refuses what a step cannot have. Looking at every file, rather than at
// known fields, means that no later setting can carry one into a sandbox unnoticed.
func (s *step) check(inner *wire.Start, files []*os.File) error {
	switch {
	case s.job.Live.Err() != nil:
		return errEnding
	case inner.Naming.Name != "" || inner.Isolation.Plan != nil || inner.Empty || inner.Adopt != 0:
		return errors.New("a command in a job cannot be a job itself")
	case s.isolated && inner.BeforeStop != "":
		return fmt.Errorf("the caller's environment must not enter the job's sandbox or namespace with a command before the stop: %w", errors.ErrUnsupported)
	case s.isolated && slices.ContainsFunc(files, func(file *os.File) bool { return !slices.Contains(inner.Files, file) }):
		return fmt.Errorf("a setting of the command needs a descriptor, which must not enter the job's sandbox or namespace: %w", errors.ErrUnsupported)
	}
	return nil
}

// openPipes gives an isolated guest its gate and, in place of the event log, a pipe.
func (s *step) openPipes(inner *wire.Start, events bool) (err error) {
	if inner.Step.Gate, s.gate, err = os.Pipe(); err == nil && events {
		s.events, inner.Journal.Events, err = os.Pipe()
	}
	return err
}

// started follows the guest's launch of the leader.
func (s *step) started(leader wire.Started) {
	s.leader = s.guest.Locate(leader)
	s.gate.Close()
	s.tell(wire.Notice{Started: new(s.leader)})
	if s.events == nil {
		return
	}
	events, log, pid := json.NewDecoder(s.events), s.journal, s.leader.PID
	s.copying.Add(func() {
		for {
			var event report.Event
			if events.Decode(&event) != nil || event.Kind == report.EventFinished {
				return
			}
			if event.Kind == report.EventStarted {
				event.PID = pid
			}
			log.Event(event)
		}
	})
}

func closeAll(files []*os.File) {
	for _, file := range files {
		file.Close()
	}
}
