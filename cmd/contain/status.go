package main

import (
	"errors"
	"io/fs"
	"os"
	"syscall"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/settings"
	"github.com/contain/contain/internal/sys/signals"
	"github.com/contain/contain/internal/wire"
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
	if s < 0 && os.Getpid() != 1 { // which cannot die of its own signal
		signals.Raise(syscall.Signal(-s))
	}
	os.Exit(int(s.code()))
}

// code gives 128+N for signal N, as a shell does.
func (s status) code() status {
	if s < 0 {
		return 128 - s
	}
	return s
}

// exitStatus is the status of a run that returned err.
func exitStatus(cmd *contain.Cmd, err error) status {
	result := cmd.Result
	switch {
	case result.Reason == report.StartFailed:
		return startStatus(err)
	case isFailure(result, err):
		return statusFailed
	case errors.Is(err, contain.ErrTimeout): // perhaps only the output was late
		return statusTimeout
	}
	return endStatus(result, cmd.Leftovers == contain.FailLeftovers)
}

// endStatus is reportStatus under a policy for leftovers.
func endStatus(result *contain.Result, failLeftovers bool) status {
	s := reportStatus(result)
	if s == 0 && failLeftovers && result.LeftoverCount > 0 && result.Reason == report.Exit {
		return statusLeftovers
	}
	return s
}

// reportStatus is the status that a report alone implies.
func reportStatus(result *contain.Result) status {
	if result.SurvivorCount > 0 || result.Error != nil {
		return statusFailed
	}
	if wire.TimedOut(result.Reason) {
		return statusTimeout
	}
	switch result.Reason {
	case report.OOM, report.PIDs:
		return statusOOM
	case report.Exit, report.Signal, report.Canceled:
		if result.ExitCode == nil && result.Signal == nil { // it was empty, or its leader adopted
			return 0
		}
		if result.ExitCode != nil && *result.ExitCode == 0 && result.OutputTruncated {
			return statusFailed
		} else if result.ExitCode != nil {
			return status(uint32(*result.ExitCode))
		}
		if result.Signal != nil {
			if sig, err := settings.ParseSignal(*result.Signal); err == nil {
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
	lostOutput := result.OutputTruncated && reportStatus(result) == statusFailed && !errors.Is(err, contain.ErrTimeout)
	return result.Error != nil || result.SurvivorCount > 0 || (lostOutput && err != nil)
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
