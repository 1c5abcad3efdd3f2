package main

import (
	"context"
	"errors"
	"syscall"

	"github.com/spf13/pflag"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/outcome"
	"github.com/contain/contain/internal/settings"
	"github.com/contain/contain/internal/state/registry"
	"github.com/contain/contain/named"
	"github.com/contain/contain/report"
	"github.com/contain/contain/stack"
)

const startHelp = `
The command runs on until it exits, is stopped or times out. With --lease-pid, it
also ends when that process exits. Its output goes to a log. With --ready flags,
contain returns once all of them are met. If the command exits first, or is not
ready in time, all of its processes are ended.

Examples:
  contain start --name web --ready-port 3000 --lease-pid $$ -- npm run dev
  contain start --name db --ready-notify --stop-signal INT --stop-target leader -- postgres -D data
  contain start --name job --empty --memory 4G
  contain logs -f web
  contain stop web db

The exit status is 0, or:
  124  it did not become ready
  125  the name is in use, it was stopped meanwhile, or contain itself failed
  126  it cannot be executed
  127  it was not found
`

func startCommand() command {
	return command{
		name:       "start",
		args:       "--name NAME [--] CMD [ARG...]",
		summary:    "Start a command in the background, and wait until it is ready",
		help:       startHelp,
		flagsFirst: true,
		define: func(flags *pflag.FlagSet) action {
			f := defineWorkload(flags, settings.Start)
			return func(args []string) (status, error) { return start(f, args) }
		},
	}
}

func start(f *workloadFlags, args []string) (status, error) {
	w, err := f.workload(&contain.Cmd{})
	if err == nil {
		err = w.SetCommand(args)
	}
	if err == nil && w.Name == "" && w.JSON { // the caller reads it
		w.Name = "job-" + registry.NewID()[:6]
	} else if err == nil && w.Name == "" {
		err = errors.New("start needs --name, by which to stop the command later")
	}
	if err != nil {
		return f.refuse(err)
	}
	s := w.detach()
	if !w.JSON {
		return s, nil
	}
	started := named.Workload{Name: w.Name, State: named.Ended, Processes: []report.Process{}, Ports: []int{}, Report: w.Result}
	if s == 0 {
		if started, err = named.Inspect(context.Background(), w.Name); err != nil {
			return f.refuse(err)
		}
	}
	return s, printWorkload(started)
}

const restartHelp = `
The workload must have been begun by "contain start", and may have ended or crashed since. It gets the same command, flags and directory, and its log goes on. If it is running it keeps its environment, and is stopped only once it is known that the new one can start. If not, it inherits the caller's. The exit status is that of "contain start".
`

func restartCommand() command {
	return command{
		name:    "restart",
		args:    "NAME",
		summary: "Stop a workload, and start it again",
		help:    restartHelp,
		define: func(*pflag.FlagSet) action {
			return func(args []string) (status, error) {
				name, err := oneName("restart", args)
				if err != nil {
					return 0, err
				}
				if s, service := stack.Of(name); s != nil {
					return restartService(s, service), nil
				}
				cmd, err := contain.RestartCommand(context.Background(), name)
				if err != nil {
					return 0, err
				}
				return workload{&settings.Workload{Cmd: cmd}}.detach(), nil
			}
		},
	}
}

// detach starts the workload, and explains a failure.
func (w workload) detach() status {
	c := w.Cmd
	c.Stdin, c.Stdout, c.Stderr = nil, nil, nil
	c.Detach, c.Wrapper = true, true
	err := c.Start()
	if err == nil && c.Sandbox != nil {
		_ = c.Wait() // it has been released, so this only fetches the Result
	}
	if c.Result != nil {
		w.mentionSandbox(c.Result)
	}
	if err == nil {
		return 0
	}
	switch result := c.Result; {
	case result.Reason == report.StartFailed:
		complain(outcome.ExplainStart(c, err))
	case result.Reason == report.Canceled && !outcome.IsFailure(result, err):
		// The error would tell how the leader took it, which is not the cause.
		complain(c.Name + " was stopped before it was ready, by a signal or by contain stop")
	default:
		w.mentionHook()
		for _, line := range outcome.LikelyCauses(result) {
			complain(line)
		}
		say(err.Error() + "\n") // it may quote several lines of the log, made safe
	}
	// A shell must see a Ctrl-C end this process, or its loop would go on.
	if s := outcome.OfRun(c, err); c.Result.Reason != report.Canceled || s == -status(syscall.SIGINT) {
		return s
	}
	return statusFailed
}
