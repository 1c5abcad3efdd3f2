// Package outcome turns the result of a run into an exit status, and into words.
package outcome

import (
	"errors"
	"io/fs"
	"syscall"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/settings"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// A Status is how contain ends: an exit code or, if negative, a signal to die of.
type Status int64

// The statuses that are not the command's own.
const (
	Leftovers     Status = 123
	Timeout       Status = 124
	Failed        Status = 125
	CannotExecute Status = 126
	NotFound      Status = 127
	OOM           Status = 137
)

// Code gives 128+N for signal N, as a shell does.
func (s Status) Code() Status {
	if s < 0 {
		return 128 - s
	}
	return s
}

// OfRun is the status of a run that returned err.
func OfRun(cmd *contain.Cmd, err error) Status {
	result := cmd.Result
	switch {
	case result.Reason == report.StartFailed:
		return startStatus(err)
	case IsFailure(result, err):
		return Failed
	case errors.Is(err, contain.ErrTimeout): // perhaps only the output was late
		return Timeout
	}
	return OfEnding(result, cmd.Leftovers == contain.FailLeftovers)
}

// OfEnding is OfReport under a policy for leftovers.
func OfEnding(result *contain.Result, failLeftovers bool) Status {
	s := OfReport(result)
	if s == 0 && failLeftovers && result.LeftoverCount > 0 && result.Reason == report.Exit {
		return Leftovers
	}
	return s
}

// OfReport is the status that a report alone implies.
func OfReport(result *contain.Result) Status {
	if result.SurvivorCount > 0 || result.Error != nil {
		return Failed
	}
	if wire.TimedOut(result.Reason) {
		return Timeout
	}
	switch result.Reason {
	case report.OOM, report.PIDs:
		return OOM
	case report.Exit, report.Signal, report.Canceled:
		if result.ExitCode == nil && result.Signal == nil { // it was empty, or its leader adopted
			return 0
		}
		if result.ExitCode != nil && *result.ExitCode == 0 && result.OutputTruncated {
			return Failed
		} else if result.ExitCode != nil {
			return Status(uint32(*result.ExitCode))
		}
		if result.Signal != nil {
			if sig, err := settings.ParseSignal(*result.Signal); err == nil {
				return -Status(sig.(syscall.Signal)) //nolint:forcetypeassert // parseSignal returns no other type
			}
		}
	default:
	}
	return Failed
}

// IsFailure reports whether contain failed, or never ran the command, as opposed
// to having done its job on a command that failed.
func IsFailure(result *contain.Result, err error) bool {
	lostOutput := result.OutputTruncated && OfReport(result) == Failed && !errors.Is(err, contain.ErrTimeout)
	return result.Error != nil || result.SurvivorCount > 0 || (lostOutput && err != nil)
}

func startStatus(err error) Status {
	if errors.Is(err, contain.ErrNotFound) {
		return NotFound
	}
	failed := execError(err)
	switch {
	case failed == nil:
		return Failed
	case errors.Is(failed, fs.ErrNotExist):
		return NotFound
	case errors.Is(failed, syscall.EAGAIN), errors.Is(failed, syscall.ENOMEM), errors.Is(failed, syscall.EMFILE), errors.Is(failed, syscall.ENFILE):
		return Failed // no fault of the command's
	default:
		return CannotExecute
	}
}

// execError returns err if it is the failure to execute the command itself.
func execError(err error) *fs.PathError {
	if failed, ok := err.(*fs.PathError); ok && failed.Op == "fork/exec" { //nolint:errorlint // a wrapped one is about the supervisor
		return failed
	}
	return nil
}
