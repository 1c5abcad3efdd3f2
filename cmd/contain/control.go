package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/pflag"

	"github.com/contain/contain/internal/settings"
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
			return forEach(resolveAll(names), act), nil
		}
	}
}

func signalCommand() command {
	return command{
		name:    "signal",
		args:    "NAME SIGNAL",
		summary: "Send a signal to a workload's command",
		help:    "Only the command's own process gets it, and not the processes that it started.\n\nExample:\n  contain signal web HUP",
		define: func(*pflag.FlagSet) action {
			return func(args []string) (status, error) {
				if len(args) != 2 {
					return 0, errors.New("signal takes a workload's name and a signal, as in: contain signal web HUP")
				}
				sig, err := settings.ParseSignal(args[1])
				if err != nil {
					return 0, errors.New(args[1] + ": " + err.Error())
				}
				return 0, named.Signal(context.Background(), resolve(args[0]), sig)
			}
		},
	}
}
