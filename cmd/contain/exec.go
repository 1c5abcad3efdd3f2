package main

import (
	"errors"

	"github.com/spf13/pflag"
)

const execHelp = `
The command runs under the workload's limits, in its namespaces and sandbox,
with its directory, environment, stop signal and grace unless flags change them.
Its timeout ends what it started, and nothing else of the workload. It also ends
when contain does, and when the workload does. This needs Linux.

Examples:
  contain start --name job --empty --memory 4G --lease-pid $$
  contain exec --leftovers keep job -- sh -c 'npm run dev &'
  contain exec --timeout 10m job -- npm run e2e
  contain stop job

The exit status is that of "contain run". It is 125 if the workload is not
running, or ends first.
`

func execCommand() command {
	return command{
		name:       "exec",
		args:       "NAME [--] CMD [ARG...]",
		summary:    "Run a command inside a named workload",
		help:       execHelp,
		flagsFirst: true,
		define: func(flags *pflag.FlagSet) action {
			w, around := defineRun(newFlags(flags.Name()))
			var dir string // as the job sees it
			define(flags, &dir, nonEmpty("a directory"), "chdir", "run the command in `DIR`, which starts from the workload's directory")
			w.checks = append(w.checks, func() error {
				w.cmd.Dir = dir
				return nil
			})
			// The name, back end and sandbox are the job's.
			ofJob := &workload{cmd: new(*w.cmd), flags: newFlags("")}
			ofJob.defineSandbox()
			but := []string{"chdir", "name", "backend", "cgroup-parent"}
			ofJob.flags.VisitAll(func(flag *pflag.Flag) { but = append(but, flag.Name) })
			w.offer(flags, but...)
			return around(w.exec)
		},
	}
}

func (w *workload) exec(args []string) (status, error) {
	if len(args) == 0 || args[0] == "" {
		return 0, errors.New("exec takes a workload's name and a command, as in: contain exec job -- make")
	}
	w.cmd.Job, args = args[0], args[1:]
	switch {
	case len(args) > 0 && args[0] == "--":
		args = args[1:]
	case len(args) > 0 && len(args[0]) > 1 && args[0][0] == '-':
		return 0, errors.New("flags go before the workload's name, as in: contain exec --timeout 1m job -- make")
	}
	return w.run(args)
}
