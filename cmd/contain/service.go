package main

import (
	"context"
	"errors"

	"github.com/spf13/pflag"

	"github.com/contain/contain"
	"github.com/contain/contain/named"
)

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
				sig, err := parseSignal(args[1])
				if err != nil {
					return 0, errors.New(args[1] + ": " + err.Error())
				}
				return 0, named.Signal(context.Background(), args[0], sig)
			}
		},
	}
}

const restartHelp = `
The workload must be running, and must have been begun by "contain start". It gets the same command, flags, environment and directory, and its log goes on. The exit status is that of "contain start".
`

func restartCommand() command {
	return command{
		name:    "restart",
		args:    "NAME",
		summary: "Stop a workload, and start it again",
		help:    restartHelp,
		define: func(flags *pflag.FlagSet) action {
			return func(args []string) (status, error) {
				name, err := oneName("restart", args)
				if err != nil {
					return 0, err
				}
				cmd, err := contain.RestartCommand(context.Background(), name)
				if err != nil {
					return 0, err
				}
				return (&workload{cmd: cmd, flags: flags}).detach(), nil
			}
		},
	}
}
