package main

import (
	"os"
	"os/user"
	"strconv"

	"github.com/spf13/pflag"
)

const ciHelp = `
A runner's operator names this in the runner's own configuration. Each job then is one workload, with the limits that the flags give, and no pipeline changes. The job's log ends with what it leaked and used. This needs Linux.

GitHub: a script with this line, named by both ACTIONS_RUNNER_HOOK_JOB_STARTED and ACTIONS_RUNNER_HOOK_JOB_COMPLETED:
  contain ci github --memory 4G

GitLab: the custom executor's prepare, run and cleanup programs:
  contain ci gitlab prepare --memory 4G
  contain ci gitlab run SCRIPT STAGE
  contain ci gitlab cleanup

Buildkite: the agent's bootstrap-script:
  contain ci buildkite --memory 4G [-- /PATH/TO/BOOTSTRAP ARG...]

No variable sets a default here, since a job can set variables.
`

// A runner is what "contain ci" was told.
type runner struct {
	*workload
	stateDir string
}

func ciCommand() command {
	var jobEnv []string
	return command{
		name:    "ci",
		args:    "github|gitlab|buildkite [ARG...]",
		summary: "Own each job of a CI runner",
		help:    ciHelp,
		beforeFlags: func() error {
			jobEnv = os.Environ()
			return resetHome()
		},
		define: func(flags *pflag.FlagSet) action {
			r := &runner{workload: defineWorkload(newFlags(flags.Name()))}
			r.cmd.Env = jobEnv
			define(flags, &r.stateDir, parsePath, "state-dir", "keep the jobs' records in `DIR` (default /tmp/contain-ci-UID)")
			r.offer(flags, "name", "pty", "keep-input-open", "leftovers", "lease-fd")
			return r.serve
		},
	}
}

// resetHome has ~ in the operator's policy file mean the account's home, and not a job's choice.
func resetHome() error {
	if account, err := user.LookupId(strconv.Itoa(os.Geteuid())); err == nil {
		return os.Setenv("HOME", account.HomeDir)
	}
	return os.Unsetenv("HOME")
}
