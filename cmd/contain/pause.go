package main

import (
	"context"
	"fmt"

	"github.com/spf13/pflag"

	"github.com/contain/contain/named"
)

const pauseHelp = `
The processes cannot tell that they were frozen. A paused workload can still be
stopped, and its --timeout keeps running. This needs the cgroup or systemd back end.
`

func pauseCommand() command {
	return command{
		name:    "pause",
		args:    "NAME...",
		summary: "Freeze workloads",
		help:    pauseHelp,
		define:  onNames(named.Pause),
	}
}

func resumeCommand() command {
	return command{
		name:    "resume",
		args:    "NAME...",
		summary: "Let paused workloads go on",
		define:  onNames(named.Resume),
	}
}

func onNames(act func(ctx context.Context, name string) error) func(*pflag.FlagSet) action {
	return func(flags *pflag.FlagSet) action {
		return func(names []string) (status, error) {
			if len(names) == 0 {
				return 0, fmt.Errorf("%s takes workloads' names; contain ps lists them", flags.Name())
			}
			return forEach(names, act), nil
		}
	}
}
