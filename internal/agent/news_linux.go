package agent

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/contain/contain/internal/state/registry"
	"github.com/contain/contain/internal/sys/printable"
	"github.com/contain/contain/report"
)

// withNews adds what has happened since the last result. It is never nil, which JSON would make null.
func (s *session) withNews(notes []string) []string {
	return append([]string{}, slices.Concat(notes, s.jobNews(), s.endings())...)
}

// jobNews says what the sandbox and the limits have done to commands that still run, and to background processes.
func (s *session) jobNews() []string {
	const patience = 10 * time.Second
	s.mu.Lock()
	told, quiet := s.told, !s.unwatched && s.told == nil && len(s.commands) == 0
	s.told = nil
	s.mu.Unlock()
	if quiet || s.jobEnd() != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var response registry.Response
	if err := registry.With(s.job, func(job registry.Entry) (err error) {
		response, err = job.Call(ctx, registry.Recent)
		return err
	}); err != nil || response.News == nil {
		return nil // the job is ending, which the next call says
	}
	box := &response.News.Sandbox
	for _, old := range told {
		box.Unprotected = slices.DeleteFunc(box.Unprotected, func(u report.Unprotected) bool { return slices.Contains(old.Unprotected, u) })
		box.Denied = slices.DeleteFunc(box.Denied, func(d report.Denial) bool {
			return slices.ContainsFunc(old.Denied, func(e report.Denial) bool { return e.Target == d.Target })
		})
		box.DeniedUnlisted = max(box.DeniedUnlisted-old.DeniedUnlisted, 0)
	}
	notes := sandboxNotes(box)
	for leader, limit := range response.News.Limits {
		what := "memory"
		if limit == report.PIDs {
			what = "processes"
		}
		notes = append(notes, fmt.Sprintf("What %s left in the background reached the sandbox's limit on %s, and was ended.", s.idOf(leader), what))
	}
	return notes
}

func (s *session) idOf(leader int) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range slices.Backward(slices.Concat(s.finished, s.commands)) {
		if c.cmd.Process.Pid == leader {
			return c.id
		}
	}
	return "an earlier command"
}

// notesOn returns [sandboxNotes] for a command's own result, and keeps them from being news as well.
func (s *session) notesOn(box *report.Sandbox) []string {
	notes := sandboxNotes(box)
	if notes != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.told = append(s.told[max(0, len(s.told)-maxCommands):], box)
	}
	return notes
}

// sandboxNotes says what the sandbox did. box may be nil.
func sandboxNotes(box *report.Sandbox) (notes []string) {
	if box == nil {
		return nil
	}
	for _, u := range box.Unprotected { // all of them, since each is for the user to act on
		notes = append(notes, "Tell the user: "+u.String())
	}
	for _, denial := range box.Denied[:min(len(box.Denied), maxNotes)] {
		notes = append(notes, fmt.Sprintf("The sandbox refused to %s %s%s.", verb(denial.Kind), printable.Escape(denial.Target), remedy(denial)))
	}
	if more := max(len(box.Denied)-maxNotes, 0) + box.DeniedUnlisted; more > 0 {
		notes = append(notes, fmt.Sprintf("The sandbox made %d further refusals.", more))
	}
	return notes
}

func verb(kind report.Access) string {
	if kind == report.AccessConnect {
		return "connect to"
	}
	return printable.Escape(string(kind))
}

func remedy(denial report.Denial) string {
	if denial.Remedy == nil {
		return ""
	}
	return "; the user can allow that with " + printable.Escape(*denial.Remedy)
}
