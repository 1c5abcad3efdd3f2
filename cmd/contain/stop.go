package main

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/spf13/pflag"

	"github.com/contain/contain/named"
)

const stopHelp = `
Each workload gets the stop signal and grace with which it was started, all at the
same time. When contain exits, every one of their processes is dead. Stopping a
workload that has ended succeeds.
`

func stopCommand() command {
	return command{
		name:    "stop",
		args:    "NAME...",
		summary: "End workloads, and wait until they are gone",
		help:    stopHelp,
		define: func(flags *pflag.FlagSet) action {
			all := flags.BoolP("all", "a", false, "stop every one of this user's named workloads")
			kill := flags.Bool("kill", false, "skip the stop signal and the grace")
			return func(names []string) (status, error) { return stop(names, *all, *kill) }
		},
	}
}

func stop(names []string, all, kill bool) (_ status, err error) {
	if all == (len(names) > 0) {
		return 0, errors.New("stop takes either workloads' names or --all")
	}
	if all {
		if names, err = named.Names(named.NamesOptions{}); err != nil {
			return 0, err
		}
	}
	end := named.Stop
	if kill {
		end = named.Kill
	}
	return forEach(names, func(ctx context.Context, name string) error {
		ended, err := end(ctx, name)
		if err == nil {
			mentionLapses(ended.Report)
		}
		if all && errors.Is(err, named.ErrNoWorkload) {
			return nil // it has gone since it was listed
		}
		return err
	}), nil
}

// forEach acts on workloads side by side, and complains of each failure.
func forEach(names []string, act func(ctx context.Context, name string) error) (s status) {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	failures := make([]error, len(names))
	var acting sync.WaitGroup
	for i, name := range names {
		acting.Go(func() { failures[i] = act(context.Background(), name) })
	}
	acting.Wait()
	for _, err := range failures {
		if err != nil {
			complain(err.Error())
			s = statusFailed
		}
	}
	return s
}
