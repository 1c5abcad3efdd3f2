package contain

import (
	"errors"
	"os/exec"
	"strings"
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
	ErrSupervisorLost = errors.New("lost its supervisor")
	ErrLeftovers      = errors.New("left processes behind")
	ErrSurvivors      = errors.New("has processes that could not be killed")
)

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
