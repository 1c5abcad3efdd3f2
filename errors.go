package contain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/host"
	"github.com/contain/contain/internal/host/stdio"
	"github.com/contain/contain/internal/sys/printable"
	"github.com/contain/contain/report"
)

// The errors of [os/exec], under the same names.
var (
	ErrNotFound  = exec.ErrNotFound
	ErrDot       = exec.ErrDot
	ErrWaitDelay = exec.ErrWaitDelay
)

// Error is [exec.Error]: a program could not be found.
type Error = exec.Error

// Reasons for which a workload fails. Test for them with [errors.Is].
var (
	ErrTimeout        = errors.New("timed out")
	ErrIdle           = errors.New("idle")
	ErrCPUTime        = errors.New("used up its CPU time")
	ErrOOM            = errors.New("ran out of memory")
	ErrNotReady       = errors.New("did not become ready")
	ErrLeaseLost      = errors.New("lost its lease")
	ErrSupervisorLost = host.ErrSupervisorLost
	ErrLeftovers      = errors.New("left processes behind")
	ErrSurvivors      = errors.New("has processes that could not be killed")
)

// ErrTooManyProcesses is the reason for which a workload fails when it passes a
// limit on processes that is held by [Cmd.SampledLimits].
var ErrTooManyProcesses = errors.New("had too many processes and threads")

// ErrChecksum is the error of a Start whose program lacks the digest in [Cmd.SHA256].
var ErrChecksum = host.ErrChecksum

// Misuse is reported in the words of os/exec, since programs compare them.
var (
	errNoCommand  = errors.New("exec: no command")
	errStarted    = errors.New("exec: already started")
	errNotStarted = errors.New("exec: not started")
	errWaited     = errors.New("exec: Wait was already called")
	errNoContext  = errors.New("exec: command with a non-nil Cancel was not created with CommandContext")
)

// An ExitError reports a workload that ran and did not succeed.
type ExitError struct {
	// ProcessState is the leader's. If its end was not seen, ExitCode is -1.
	*ProcessState

	// Stdout and Stderr are what [Cmd.Output] had collected. A long Stderr keeps
	// its beginning and end. [Cmd.CombinedOutput] puts everything into Stdout.
	Stdout, Stderr []byte

	message string  // empty if the status says it all
	tail    string  // of the output, fit for printing
	causes  []error // what errors.Is finds
}

// Error names the program, but never its arguments or environment. After a
// timeout it quotes the end of any output that was collected.
func (e *ExitError) Error() string {
	text := e.message
	if text == "" {
		text = e.String()
	}
	if e.tail != "" {
		text += "; its last output was:\n\t" + strings.ReplaceAll(e.tail, "\n", "\n\t")
	}
	return text
}

// Unwrap returns the reasons for the failure, such as [ErrTimeout] or the context's error.
func (e *ExitError) Unwrap() []error { return e.causes }

// verdict is what Wait returns. canceled is the error of a cancellation that ended the workload.
func (c *Cmd) verdict(o *host.Outcome, canceled error) error {
	problems, streamErr := c.problems(o), c.streamError(o)
	succeeded := c.ProcessState.Success()
	switch {
	case len(problems) > 0:
	case canceled != nil && succeeded:
		return canceled // as os/exec does: it may have stopped short
	case succeeded || o.Released:
		return streamErr
	}

	e := &ExitError{ProcessState: cmp.Or(c.ProcessState, &ProcessState{pid: c.Process.Pid}), causes: problems}
	if len(problems) > 0 {
		var texts []string
		for _, problem := range problems {
			texts = append(texts, problem.Error())
		}
		e.message = fmt.Sprintf("contain: %s %s", c.program(), strings.Join(texts, ", and "))
	}
	if canceled != nil {
		e.causes = append(e.causes, canceled)
	}
	if streamErr != nil && !o.Report.OutputTruncated {
		e.causes = append(e.causes, streamErr)
	}
	if c.stdout != nil {
		e.Stdout = c.stdout.Bytes()
	}
	if c.stderr != nil {
		e.Stderr = c.stderr.Bytes()
	}
	if errors.Is(e, ErrTimeout) || errors.Is(e, ErrIdle) {
		e.quoteOutput()
	}
	return e
}

// problems lists what went wrong apart from the leader's status, each worded to
// follow the program's name.
func (c *Cmd) problems(o *host.Outcome) []error {
	problems, r := []error{c.cause(o)}, &o.Report
	if c.Leftovers == FailLeftovers && r.LeftoverCount > 0 && r.Reason == report.Exit {
		problems = append(problems, fmt.Errorf("%w: %s", ErrLeftovers, printable.List(r.Leftovers, r.LeftoverCount)))
	}
	if r.SurvivorCount > 0 {
		problems = append(problems, fmt.Errorf("%w: %s", ErrSurvivors, printable.List(r.Survivors, r.SurvivorCount)))
	}
	if o.CompanionLost != nil {
		problems = append(problems, o.CompanionLost)
	}
	if o.Unclean != nil {
		problems = append(problems, fmt.Errorf("was not cleaned up after: %w", o.Unclean))
	}
	if o.Unrecorded != nil {
		problems = append(problems, fmt.Errorf("was not recorded: %w", o.Unrecorded))
	}
	return slices.DeleteFunc(problems, func(err error) bool { return err == nil })
}

func (c *Cmd) cause(o *host.Outcome) error {
	switch o.Report.Reason {
	case report.Timeout:
		return fmt.Errorf("%w after %v", ErrTimeout, c.Timeout)
	case report.Idle:
		return fmt.Errorf("was %w for %v", ErrIdle, c.IdleTimeout)
	case report.CPUTime:
		return fmt.Errorf("%w of %v", ErrCPUTime, c.CPUTime)
	case report.OOM:
		return withLargest(c.outOfMemory(o.Report.Usage.MemoryPeak), o.Report.Sampled)
	case report.PIDs:
		return c.tooManyProcesses()
	case report.NotReady:
		return ErrNotReady
	case report.LeaseLost:
		if c.Job != "" && c.LeasePID == 0 && c.LeaseFile == nil {
			return fmt.Errorf("%w: the job %s has ended", ErrLeaseLost, c.Job)
		}
		return ErrLeaseLost
	default:
		return o.Lost
	}
}

func (c *Cmd) outOfMemory(peak *uint64) error {
	limit := config.MemoryLimit(c.Resources)
	switch farBelow := c.Job != "" && peak != nil && *peak < limit-limit/10; {
	case c.Resources != nil && c.Resources.Unified["memory.max"] != "":
		return fmt.Errorf("%w at its limit of memory.max=%s", ErrOOM, c.Resources.Unified["memory.max"])
	case limit > 0 && !farBelow:
		return fmt.Errorf("%w at its limit of %s", ErrOOM, printable.Size(limit))
	case c.Job != "":
		return fmt.Errorf("%w at the limit of the job %s", ErrOOM, c.Job)
	default:
		return ErrOOM
	}
}

// withLargest adds to the error for a memory limit what sampling saw.
func withLargest(err error, s *report.Sampled) error {
	if s == nil || s.Largest == nil {
		return err
	}
	if slices.Contains(s.Limits, "memory") {
		err = fmt.Errorf("%w (sampled at %s)", err, printable.Size(*s.MemoryPeak))
	}
	return fmt.Errorf("%w; the largest process was %v, with %s", err, s.Largest, printable.Size(*s.Largest.Memory))
}

func (c *Cmd) tooManyProcesses() error {
	if r := c.Resources; r != nil && r.Pids != nil && r.Pids.Limit != nil {
		return fmt.Errorf("%w for its sampled limit of %d", ErrTooManyProcesses, *r.Pids.Limit)
	} else if c.Job != "" {
		return fmt.Errorf("%w for the limit of the job %s", ErrTooManyProcesses, c.Job)
	}
	return ErrTooManyProcesses
}

// streamError says why a reader was abandoned, if that is what went wrong with the streams.
func (c *Cmd) streamError(o *host.Outcome) error {
	cause := context.Canceled
	switch {
	case o.Stream == nil && o.Report.OutputTruncated && o.Hurry == "":
		return fmt.Errorf("contain: the output of %s was cut short: it had not all passed through %s", c.program(), printable.List(o.Report.Leftovers, o.Report.LeftoverCount))
	case !errors.Is(o.Stream, stdio.ErrHurried) && (o.Stream != nil || !o.Report.OutputTruncated):
		return o.Stream
	case o.Hurry == report.Timeout:
		cause = ErrTimeout
	case c.context().Err() != nil:
		cause = host.ContextErr(c.ctx)
	}
	return fmt.Errorf("contain: the output of %s was not all read: %w", c.program(), cause)
}

func (e *ExitError) quoteOutput() {
	const limit = 400 // bytes
	e.tail = cmp.Or(printable.Tail(e.Stderr, limit), printable.Tail(e.Stdout, limit))
}

// program names the command in a message.
func (c *Cmd) program() string {
	if c.commandless() {
		return c.Name
	}
	return host.ProgramName(c.Path)
}
