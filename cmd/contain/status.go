package main

import (
	"errors"
	"io/fs"
	"os"
	"syscall"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/relay"
	"github.com/contain/contain/report"
)

// A status is how contain ends: an exit code or, if negative, a signal to die of.
type status int64

const (
	statusLeftovers     status = 123
	statusTimeout       status = 124
	statusFailed        status = 125
	statusCannotExecute status = 126
	statusNotFound      status = 127
	statusOOM           status = 137
)

func (s status) exit() {
	if s < 0 {
		die(syscall.Signal(-s))
		s = 128 - s
	}
	os.Exit(int(s))
}

// exitStatus is the status of a run that returned err.
func exitStatus(result *contain.Result, err error) status {
	switch {
	case result.Reason == report.StartFailed:
		return startStatus(err)
	case isFailure(result, err):
		return statusFailed
	case result.OutputTruncated && errors.Is(err, contain.ErrTimeout):
		return statusTimeout
	}
	s := reportStatus(result)
	if s == 0 && errors.Is(err, contain.ErrLeftovers) {
		return statusLeftovers
	}
	return s
}

// reportStatus is the status that a report alone implies.
func reportStatus(result *contain.Result) status {
	if result.SurvivorCount > 0 || result.Error != nil {
		return statusFailed
	}
	switch result.Reason {
	case report.Timeout, report.Idle, report.CPUTime, report.NotReady:
		return statusTimeout
	case report.OOM:
		return statusOOM
	case report.Exit, report.Signal, report.Canceled:
		if result.ExitCode != nil {
			return status(uint32(*result.ExitCode))
		}
		if result.Signal != nil {
			if sig, err := parseSignal(*result.Signal); err == nil {
				return -status(sig.(syscall.Signal)) //nolint:forcetypeassert // parseSignal returns no other type
			}
		}
	default:
	}
	return statusFailed
}

// isFailure reports whether contain failed, or never ran the command, as opposed
// to having done its job on a command that failed.
func isFailure(result *contain.Result, err error) bool {
	if result.Error != nil || result.SurvivorCount > 0 {
		return true
	}
	// The command has met the same broken pipe, or would have with no relay.
	lost, ok := errors.AsType[*fs.PathError](err)
	return ok && !relay.BrokenPipe(lost)
}

func startStatus(err error) status {
	if errors.Is(err, contain.ErrNotFound) {
		return statusNotFound
	}
	failed := execError(err)
	switch {
	case failed == nil:
		return statusFailed
	case errors.Is(failed, fs.ErrNotExist):
		return statusNotFound
	case errors.Is(failed, syscall.EAGAIN), errors.Is(failed, syscall.ENOMEM), errors.Is(failed, syscall.EMFILE), errors.Is(failed, syscall.ENFILE):
		return statusFailed // no fault of the command's
	default:
		return statusCannotExecute
	}
}

// execError returns err if it is the failure to execute the command itself.
func execError(err error) *fs.PathError {
	if failed, ok := err.(*fs.PathError); ok && failed.Op == "fork/exec" { //nolint:errorlint // a wrapped one is about the supervisor
		return failed
	}
	return nil
}
