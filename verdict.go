package contain

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/contain/contain/internal/printable"
	"github.com/contain/contain/report"
)

// quotedTail is how much output, in bytes, the text of an error quotes.
const quotedTail = 400

// verdict is what Wait returns for a run that is done.
func (r *run) verdict() error {
	problems := r.problems()
	succeeded := r.state != nil && r.state.Success()
	switch {
	case len(problems) > 0:
	case r.result.Reason == report.Canceled && r.cancelErr != nil && succeeded:
		return r.cancelErr // as os/exec does: it may have stopped short
	case succeeded || r.released:
		return r.streamErr
	}

	e := &ExitError{ProcessState: r.state, causes: problems}
	if e.ProcessState == nil {
		e.ProcessState = &ProcessState{pid: r.leader.PID}
	}
	if len(problems) > 0 {
		var texts []string
		for _, problem := range problems {
			texts = append(texts, problem.Error())
		}
		e.message = fmt.Sprintf("contain: %s %s", r.cmd.program(), strings.Join(texts, ", and "))
	}
	if r.result.Reason == report.Canceled && r.cancelErr != nil {
		e.causes = append(e.causes, r.cancelErr)
	}
	if r.streamErr != nil && !r.result.OutputTruncated {
		e.causes = append(e.causes, r.streamErr)
	}
	r.cmd.attachOutput(e)
	return e
}

// problems lists what went wrong apart from the leader's status, each worded to
// follow the program's name.
func (r *run) problems() []error {
	problems := []error{r.cause()}
	if r.cmd.Leftovers == FailLeftovers && r.result.LeftoverCount > 0 && r.result.Reason == report.Exit {
		problems = append(problems, fmt.Errorf("%w: %s", ErrLeftovers, printable.List(r.result.Leftovers, r.result.LeftoverCount)))
	}
	if r.result.SurvivorCount > 0 {
		problems = append(problems, fmt.Errorf("%w: %s", ErrSurvivors, printable.List(r.result.Survivors, r.result.SurvivorCount)))
	}
	if r.failure != nil {
		problems = append(problems, fmt.Errorf("was not cleaned up after: %w", r.failure))
	}
	if r.journalErr != nil {
		problems = append(problems, fmt.Errorf("was not recorded: %w", r.journalErr))
	}
	return slices.DeleteFunc(problems, func(err error) bool { return err == nil })
}

func (r *run) cause() error {
	switch r.result.Reason {
	case report.Timeout:
		return fmt.Errorf("%w after %v", ErrTimeout, r.cmd.Timeout)
	case report.Idle:
		return fmt.Errorf("was %w for %v", ErrIdle, r.cmd.IdleTimeout)
	case report.CPUTime, report.OOM:
		return r.limitError()
	case report.NotReady:
		return ErrNotReady
	case report.LeaseLost:
		return ErrLeaseLost
	case report.SupervisorLost:
		return r.loss
	default:
		return nil
	}
}

func (c *Cmd) attachOutput(e *ExitError) {
	if c.stdout != nil {
		e.Stdout = c.stdout.Bytes()
	}
	if c.stderr != nil {
		e.Stderr = c.stderr.Bytes()
	}
	if errors.Is(e, ErrTimeout) || errors.Is(e, ErrIdle) {
		e.quoteOutput()
	}
}

func (e *ExitError) quoteOutput() {
	e.tail = cmp.Or(printable.Tail(e.Stderr, quotedTail), printable.Tail(e.Stdout, quotedTail))
}

// program names the command in a message.
func (c *Cmd) program() string { return printable.Escape(filepath.Base(c.Path)) }
