package outcome

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/sys/printable"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// Explain returns the line to print about a run that returned err, if any.
func Explain(cmd *contain.Cmd, err error) string {
	result := cmd.Result
	switch {
	case result.Reason == report.StartFailed:
		return ExplainStart(cmd, err)
	case result.Error != nil && (err == nil || !strings.Contains(err.Error(), *result.Error)):
		return *result.Error
	case IsFailure(result, err), result.Reason == report.LeaseLost, result.Reason == report.OOM, result.Reason == report.PIDs:
		return err.Error()
	case result.TreeCount > 0:
		return fmt.Sprintf("%v; ended %s: %s", err, Processes(result.TreeCount, ""), printable.List(result.Tree, result.TreeCount))
	case errors.Is(err, contain.ErrTimeout), wire.TimedOut(result.Reason):
		return err.Error()
	case result.LeftoverCount > 0 && result.Reason != report.Canceled && !result.Kept:
		return ExplainLeftovers(result)
	}
	return ""
}

// ExplainLeftovers names the processes that outlived the leader.
func ExplainLeftovers(result *contain.Result) string {
	return fmt.Sprintf("ended %s: %s", Processes(result.LeftoverCount, "leftover "), printable.List(result.Leftovers, result.LeftoverCount))
}

// ExplainStart says why cmd could not be started.
func ExplainStart(cmd *contain.Cmd, err error) string {
	if errors.Is(err, contain.ErrNotFound) {
		return cmd.Args[0] + ": command not found"
	}
	failed := execError(err)
	if failed == nil {
		return err.Error()
	}
	cause := failed.Err.Error()
	if info, statErr := os.Stat(failed.Path); statErr == nil && info.IsDir() {
		cause = "it is a directory"
	} else if statErr == nil && errors.Is(failed, fs.ErrNotExist) {
		cause = "its interpreter was not found"
	}
	return "cannot run " + failed.Path + ": " + cause
}

// Processes counts processes of a kind, which is empty or ends with a space.
func Processes(count int, kind string) string {
	if count == 1 {
		return "1 " + kind + "process"
	}
	return fmt.Sprintf("%d %sprocesses", count, kind)
}

// maxWaitLines is how many processes have their waits printed.
const maxWaitLines = 8

// WithWaits returns the lines to print about an ending: what its processes were
// waiting for, and then line.
func WithWaits(result *contain.Result, line string) []string {
	causes := LikelyCauses(result)
	if waits := result.Waits(); causes == nil && len(waits) > 0 {
		line += "; " + waits[0]
	}
	return append(causes, line)
}

// LikelyCauses has a line for each wait, unless all are mere sleep, which is no hang.
func LikelyCauses(result *contain.Result) []string {
	awake := slices.DeleteFunc(slices.Clone(result.Tree), func(p report.Process) bool {
		return p.WaitsFor != nil && p.WaitsFor.Kind == report.WaitTimer
	})
	if len(contain.Result{Tree: awake}.Waits()) == 0 {
		return nil
	}
	waits := result.Waits()
	if len(waits) > maxWaitLines {
		waits = append(waits[:maxWaitLines], fmt.Sprintf("%d more were waiting; --report lists them", len(waits)-maxWaitLines))
	}
	return waits
}
