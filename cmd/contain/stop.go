package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/spf13/pflag"

	"github.com/contain/contain/internal/outcome"
	"github.com/contain/contain/named"
	"github.com/contain/contain/report"
)

const stopHelp = `
Each workload gets the stop signal and grace with which it was started, all at the
same time. When contain exits, every one of their processes is dead, or the status is 125. Stopping a
workload that has ended succeeds, and says so if it had failed.

With --in-order each is gone before the next is signalled, as a server should be before its database. With --all too, the newest goes first.
`

func stopCommand() command {
	return command{
		name:    "stop",
		args:    "NAME...",
		summary: "End workloads, and wait until they are gone",
		help:    stopHelp,
		define: func(flags *pflag.FlagSet) action {
			var r stopRequest
			flags.BoolVarP(&r.all, "all", "a", false, "stop every one of this user's named workloads")
			flags.BoolVar(&r.kill, "kill", false, "skip the stop signal and the grace")
			flags.BoolVar(&r.inOrder, "in-order", false, "stop one after the other")
			flags.BoolVar(&r.ifExists, "if-exists", false, "skip a name that no workload has or had")
			return r.stop
		},
	}
}

// A stopRequest is the flags of "contain stop".
type stopRequest struct{ all, kill, inOrder, ifExists bool }

func (r *stopRequest) stop(names []string) (s status, err error) {
	if r.all == (len(names) > 0) {
		return 0, errors.New("stop takes either workloads' names or --all")
	}
	if names = resolveAll(names); r.all && r.inOrder {
		names, err = newestFirst()
	} else if r.all {
		names, err = named.Names(named.NamesOptions{})
	}
	if err != nil || !r.inOrder {
		return forEach(names, r.stopOne), err
	}
	for _, name := range names {
		s = max(s, forEach([]string{name}, r.stopOne))
	}
	return s, nil
}

func (r *stopRequest) stopOne(ctx context.Context, name string) error {
	end := named.Stop
	if r.kill {
		end = named.Kill
	}
	asked := time.Now()
	w, err := end(ctx, name)
	if (r.all || r.ifExists) && errors.Is(err, named.ErrNoWorkload) {
		return nil
	}
	if err == nil {
		mentionLapses(w.Report)
	}
	if err == nil && w.Report != nil && w.Ended != nil && w.Ended.Before(asked) && w.Report.Reason != report.Canceled &&
		w.Report.Reason != report.LeaseLost && outcome.OfEnding(w.Report, w.FailLeftovers) != 0 {
		complain(fmt.Sprintf("%s had already failed (%s)", name, describeFailure(w.Report)))
	}
	return err
}

func describeFailure(result *report.Report) string {
	switch {
	case result.Reason != report.Exit || result.ExitCode == nil:
		return formatEnding(result)
	case *result.ExitCode == 0:
		return cmp.Or(explainReport(result), "exit status 0")
	}
	return "exit status " + formatEnding(result)
}

func newestFirst() (names []string, err error) {
	workloads, err := named.List(context.Background())
	started := func(w named.Workload) time.Time { return *cmp.Or(w.FirstStarted, &time.Time{}) }
	slices.SortFunc(workloads, func(a, b named.Workload) int { return started(b).Compare(started(a)) })
	for _, w := range workloads {
		if w.State != named.Ended {
			names = append(names, w.Name)
		}
	}
	return names, err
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
