package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"github.com/contain/contain/internal/outcome"
	"github.com/contain/contain/internal/settings"
	"github.com/contain/contain/internal/sys/printable"
	"github.com/contain/contain/named"
	"github.com/contain/contain/report"
)

const waitHelp = `
The exit status is the one that "contain run" would have given, with 128+N for a
command that died of signal N. This works after the workload has ended too, until
its name is used again or "contain gc" removes its record.
`

func waitCommand() command {
	return command{
		name:    "wait",
		args:    "NAME",
		summary: "Wait until a workload has ended, and exit with its status",
		help:    waitHelp,
		define: func(flags *pflag.FlagSet) action {
			asJSON := flags.Bool("json", false, "print its report")
			var limit time.Duration
			define(flags, &limit, settings.ParseDuration, "timeout", "exit with 124 after `DURATION`, and leave it running; 0 is never")
			return func(args []string) (status, error) { return wait(args, *asJSON, limit) }
		},
	}
}

func wait(args []string, asJSON bool, limit time.Duration) (status, error) {
	name, err := oneName("wait", args)
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	if limit > 0 {
		time.AfterFunc(limit, cancel)
	}
	w, err := named.Wait(ctx, name)
	if errors.Is(err, context.Canceled) {
		if w, err = named.Inspect(context.Background(), name); err == nil && w.State != named.Ended { // a short limit can pass before the first look
			complain(fmt.Sprintf("%s had not ended after %v", name, limit))
			return outcome.Timeout, nil
		}
	}
	if err != nil {
		return 0, err
	}
	if asJSON {
		err = printJSON(w.Report)
	} else if line := explainReport(w.Report); line != "" {
		complain(name + ": " + line)
	}
	if line := explainNetwork(w.Report, false); line != "" && !asJSON {
		complain(name + ": " + line)
	}
	mentionLapses(w.Report)
	return outcome.OfEnding(w.Report, w.FailLeftovers).Code(), err // a signal was not meant for the caller, as it may be under run
}

// explainReport says what an exit status does not.
func explainReport(result *report.Report) string {
	switch {
	case result.Error != nil:
		return *result.Error
	case result.SurvivorCount > 0:
		return "processes could not be killed: " + printable.List(result.Survivors, result.SurvivorCount)
	case result.Reason == report.Canceled || result.Kept:
		return ""
	case result.Reason != report.Exit && result.Reason != report.Signal:
		return fmt.Sprintf("it was ended, with reason %s", result.Reason)
	case result.LeftoverCount > 0:
		return outcome.ExplainLeftovers(result)
	}
	return ""
}
