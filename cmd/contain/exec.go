package main

import (
	"errors"
	"slices"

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
			all := pflag.NewFlagSet(flags.Name(), pflag.ContinueOnError)
			all.SortFlags = false
			w, around := defineRun(all)
			var dir string // as the job sees it
			define(flags, &dir, nonEmpty("a directory"), "chdir", "run the command in `DIR`, which starts from the workload's directory")
			w.checks = append(w.checks, func() error {
				w.cmd.Dir = dir
				return nil
			})
			// The name, back end and sandbox are the job's.
			ofJob := &workload{cmd: new(*w.cmd), flags: pflag.NewFlagSet("", pflag.ContinueOnError)}
			ofJob.defineSandbox()
			all.VisitAll(func(flag *pflag.Flag) {
				if ofJob.flags.Lookup(flag.Name) == nil && !slices.Contains([]string{"chdir", "name", "backend", "cgroup-parent"}, flag.Name) {
					flags.AddFlag(flag)
				}
			})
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

// defineJob declares the flags that start a workload with no command of its own.
func (w *workload) defineJob() {
	w.flags.BoolVar(&w.cmd.Empty, "empty", false, "run no command, and last until stopped: a job for contain exec (Linux)")
	define(w.flags, &w.cmd.Adopt, parsePID, "adopt", "run no command, but take in process `PID` and all that it starts from now on (Linux)")
}

// setCommand names the program. In a job, it is looked for there.
func (w *workload) setCommand(args []string) error {
	switch c := w.cmd; {
	case (c.Empty || c.Adopt != 0) && len(args) > 0:
		return errors.New("--empty and --adopt take no command; run one with contain exec")
	case c.Empty || c.Adopt != 0:
	case len(args) == 0:
		return errors.New("no command was given; see: contain help " + w.flags.Name())
	case c.Job != "":
		c.Args, c.Path = args, args[0]
	default:
		c.Args = args
		c.Path, c.Err = resolve(args[0])
	}
	return nil
}
