package main

import (
	"github.com/spf13/pflag"
)

const runHelp = `
When contain exits, every process that the command started is dead, those that
detached themselves included. Until then the command behaves as it would alone.

Examples:
  contain run --timeout 10m -- npm test
  contain run --idle-timeout 2m --idle-on output,cpu -- make -j8
  contain run --leftovers fail -- go test ./...
  contain run --memory 2G --report report.json -- ./build.sh

A DURATION is written 90, 1.5, 500ms, 1m30s or 2d; a bare number is seconds.
CONTAIN_GRACE, CONTAIN_BACKEND and CONTAIN_CGROUP_PARENT set defaults.

The exit status is the command's, or:
  123  it succeeded, but left processes behind under --leftovers fail
  124  it timed out, was idle or used up its CPU time
  125  contain itself failed, or --lease-pid or --lease-fd ended the command
  126  it cannot be executed
  127  it was not found
  137  it ran out of memory
`

func runCommand() command {
	return command{
		name:       "run",
		args:       "[--] CMD [ARG...]",
		summary:    "Run a command, and end everything that it started",
		help:       runHelp,
		flagsFirst: true,
		define: func(flags *pflag.FlagSet) action {
			w, around := defineRun(flags)
			return around(w.run)
		},
	}
}

// defineRun declares the flags of a command that is waited for. around adds the handling of its output.
func defineRun(flags *pflag.FlagSet) (w *workload, around func(action) action) {
	w = defineWorkload(flags)
	w.defineStats()
	output := defineOutput(flags)
	flags.BoolVarP(&w.quiet, "quiet", "q", false, "say nothing of a timeout, a limit or leftovers")
	return w, func(run action) action { return output.around(w.cmd, run) }
}

func (w *workload) run(args []string) (status, error) {
	if err := w.complete(args); err != nil {
		return 0, err
	}
	w.cmd.Wrapper = true
	err := w.cmd.Run()
	status := exitStatus(w.cmd, err)
	if line := explain(w.cmd, err); line != "" && (!w.quiet || isFailure(w.cmd.Result, err)) {
		for _, line := range withWaits(w.cmd.Result, line) {
			complain(line)
		}
	}
	for _, f := range w.afterwards {
		f(w.cmd.Result)
	}
	return status, nil
}
