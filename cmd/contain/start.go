package main

import (
	"errors"
	"regexp"
	"strconv"
	"syscall"

	"github.com/spf13/pflag"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/host/resources"
	"github.com/contain/contain/report"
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
			w := defineWorkload(flags)
			w.defineJob()
			w.defineReadiness()
			define(flags, &w.cmd.LogLimit, resources.ParseSize, "log-limit", "keep the newest `SIZE` of output (default 64M)")
			return w.start
		},
	}
}

// defineJob declares the flags that start a workload with no command of its own.
func (w *workload) defineJob() {
	w.flags.BoolVar(&w.cmd.Empty, "empty", false, "run no command, and last until stopped: a job for contain exec (Linux)")
	define(w.flags, &w.cmd.Adopt, parsePID, "adopt", "run no command, but take in process `PID` and all that it starts from now on (Linux)")
}

func (w *workload) defineReadiness() {
	var ready contain.Readiness
	w.flags.Func("ready-port", "wait until one of its processes listens on TCP `PORT`; may be repeated", func(text string) error {
		port, err := strconv.ParseUint(text, 10, 16)
		if err != nil || port == 0 {
			return errors.New("want a port from 1 to 65535")
		}
		ready.Ports = append(ready.Ports, int(port))
		return nil
	})
	define(w.flags, &ready.HTTP, nonEmpty("a URL"), "ready-http", "wait until a GET of `URL` gives a status from 200 to 399")
	define(w.flags, &ready.Log, parsePattern, "ready-log", "wait until a line of its output matches `REGEX`")
	w.flags.BoolVar(&ready.Notify, "ready-notify", false, "wait until it sends READY=1, as to systemd")
	define(w.flags, &ready.Command, nonEmpty("a command"), "ready-cmd", "wait until the shell command `CMD` succeeds")
	define(w.flags, &ready.Timeout, zeroMeans(contain.NoReadyTimeout), "ready-timeout", "give it `DURATION` to become ready; 0 is for ever (default 60s)")
	w.checks = append(w.checks, func() error {
		if len(ready.Ports) > 0 || ready.HTTP != "" || ready.Log != nil || ready.Notify || ready.Command != "" {
			w.cmd.Ready = &ready
		} else if ready.Timeout != 0 {
			return errors.New("--ready-timeout has no effect without --ready-port, --ready-http, --ready-log, --ready-notify or --ready-cmd")
		}
		return nil
	})
}

func parsePattern(text string) (*regexp.Regexp, error) {
	if text == "" {
		return nil, errors.New("want a regular expression")
	}
	return regexp.Compile(text)
}

func (w *workload) start(args []string) (status, error) {
	if err := w.complete(args); err != nil {
		return 0, err
	}
	if w.cmd.Name == "" {
		return 0, errors.New("start needs --name, by which to stop the command later")
	}
	return w.detach(), nil
}

// detach starts the workload, and explains a failure.
func (w *workload) detach() status {
	c := w.cmd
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
		complain(explainStart(c, err))
	case result.Reason == report.Canceled && !isFailure(result, err):
		// The error would tell how the leader took it, which is not the cause.
		complain(c.Name + " was stopped before it was ready, by a signal or by contain stop")
	default:
		w.mentionHook(result)
		for _, line := range likelyCauses(result) {
			complain(line)
		}
		say(err.Error() + "\n") // it may quote several lines of the log, made safe
	}
	// A shell must see a Ctrl-C end this process, or its loop would go on.
	if s := exitStatus(c, err); c.Result.Reason != report.Canceled || s == -status(syscall.SIGINT) {
		return s
	}
	return statusFailed
}
