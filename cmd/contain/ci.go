package main

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"slices"
	"strconv"

	"github.com/spf13/pflag"

	"github.com/contain/contain"
	"github.com/contain/contain/ci"
	"github.com/contain/contain/internal/settings"
)

const ciHelp = `
Put this into the runner's own configuration; no pipeline has to change. Each job then runs under the limits that the flags give, and all of its processes end with it. The job's log ends with what it leaked and used. This needs Linux.

GitHub: a script with this line, named by both ACTIONS_RUNNER_HOOK_JOB_STARTED and ACTIONS_RUNNER_HOOK_JOB_COMPLETED:
  contain ci github --memory 4G

GitLab: the custom executor's four programs:
  contain ci gitlab config
  contain ci gitlab prepare --user gitlab-runner --memory 4G
  contain ci gitlab run SCRIPT STAGE
  contain ci gitlab cleanup

Buildkite: the agent's bootstrap-script:
  contain ci buildkite --memory 4G [-- /PATH/TO/BOOTSTRAP ARG...]

Any other runner, such as Jenkins: put this before the job's command:
  contain ci --memory 4G -- CMD [ARG...]

Run as root, it needs --user: no job runs as root unless that says "root".

CONTAIN_GRACE and the other variables are ignored here, since a job could set them.
`

func ciCommand() command {
	var jobEnv []string
	return command{
		name:    "ci",
		args:    "github|gitlab|buildkite [ARG...] | -- CMD [ARG...]",
		summary: "Limit each job of a CI runner, and clean up after it",
		help:    ciHelp,
		beforeFlags: func() error {
			jobEnv = os.Environ()
			return resetHome()
		},
		define: func(flags *pflag.FlagSet) action {
			f := defineWorkload(flags, settings.CI)
			return func(args []string) (status, error) {
				if flags.ArgsLenAtDash() == 0 {
					return serveCI(f, jobEnv, ci.Other, args)
				} else if len(args) == 0 || ci.Runner(args[0]) == ci.Other {
					return 0, errors.New("ci takes one of github, gitlab and buildkite, or -- and a command; see: contain help ci")
				}
				return serveCI(f, jobEnv, ci.Runner(args[0]), args[1:])
			}
		},
	}
}

func serveCI(f *workloadFlags, jobEnv []string, runner ci.Runner, args []string) (status, error) {
	if err := checkFlags(f, runner, args); err != nil {
		return 0, err
	}
	w, err := f.workload(&contain.Cmd{Env: jobEnv})
	if err != nil {
		return 0, err
	}
	hook := ci.Hook{Cmd: w.Cmd, User: w.User, StateDir: w.StateDir, Ledger: w.Ledger, WrapUp: w.WrapUp, StopAll: w.Given("stop-target"), Log: jobLog{}}
	s, err := hook.Serve(runner, args...)
	if w.Result != nil && w.Detach {
		w.mentionSandbox(w.Result)
	}
	return status(s), err
}

// checkFlags refuses a flag that could not act on the job.
func checkFlags(f *workloadFlags, runner ci.Runner, args []string) error {
	if runner == ci.Other && slices.ContainsFunc(f.given, func(v settings.Value) bool { return v.Name == "wrap-up" }) {
		return errors.New("--wrap-up has no effect on ci -- CMD, whose runner is outside the job's limits")
	}
	if len(args) == 0 || runner != ci.GitLab {
		return nil
	}
	honoured, limited := map[string][]string{"config": nil, "run": {"state-dir", "user"}, "cleanup": {"state-dir"}}[args[0]]
	for _, v := range f.given {
		if limited && !slices.Contains(honoured, v.Name) {
			return fmt.Errorf("--%s has no effect on ci gitlab %s; give it to ci gitlab prepare", v.Name, args[0])
		}
	}
	return nil
}

// A jobLog is the standard error, with no long wait for its reader.
type jobLog struct{}

func (jobLog) Write(p []byte) (int, error) {
	say(string(p))
	return len(p), nil
}

// resetHome has ~ in the operator's policy file mean the account's home, and not a job's choice.
func resetHome() error {
	if account, err := user.LookupId(strconv.Itoa(os.Geteuid())); err == nil {
		return os.Setenv("HOME", account.HomeDir)
	}
	return os.Unsetenv("HOME")
}
