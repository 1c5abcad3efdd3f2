package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/printable"
	"github.com/contain/contain/report"
)

// stderrPatience bounds the wait for a reader that has stopped reading.
const stderrPatience = time.Second

// complain prints one line. Whatever state the standard error is in, contain
// goes on to exit with the right status.
func complain(line string) {
	say("contain: " + printable.Escape(strings.ReplaceAll(strings.TrimPrefix(line, "contain: "), "\n", "; ")) + "\n")
}

// say prints text on the standard error, as complain does.
func say(text string) {
	signal.Ignore(syscall.SIGPIPE)
	written := make(chan struct{})
	go func() {
		defer close(written)
		fmt.Fprint(os.Stderr, text)
	}()
	select {
	case <-written:
	case <-time.After(stderrPatience):
	}
}

// explain returns the line to print about a run that returned err, if any.
func explain(cmd *contain.Cmd, err error) string {
	result := cmd.Result
	switch {
	case result.Reason == report.StartFailed:
		return explainStart(cmd, err)
	case isFailure(result, err), result.Reason == report.LeaseLost, result.Reason == report.OOM:
		return err.Error()
	case result.TreeCount > 0:
		return fmt.Sprintf("%v; ended %s: %s", err, processes(result.TreeCount, ""), report.Summary(result.Tree, result.TreeCount))
	case errors.Is(err, contain.ErrTimeout), errors.Is(err, contain.ErrIdle), errors.Is(err, contain.ErrCPUTime), errors.Is(err, contain.ErrNotReady):
		return err.Error()
	case result.LeftoverCount > 0 && result.Reason != report.Canceled && !result.Kept:
		return fmt.Sprintf("ended %s: %s", processes(result.LeftoverCount, "leftover "), report.Summary(result.Leftovers, result.LeftoverCount))
	}
	return ""
}

func explainStart(cmd *contain.Cmd, err error) string {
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

func processes(count int, kind string) string {
	if count == 1 {
		return "1 " + kind + "process"
	}
	return fmt.Sprintf("%d %sprocesses", count, kind)
}
