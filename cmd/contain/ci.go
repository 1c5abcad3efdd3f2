package main

import (
	"os"
	"os/user"
	"strconv"

	"github.com/spf13/pflag"

	"github.com/contain/contain"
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

Run as root, it needs --user: no job runs as root unless that says "root".

CONTAIN_GRACE and the other variables are ignored here, since a job could set them.
`

// A runner is what "contain ci" was told.
type runner struct{ workload }

func ciCommand() command {
	var jobEnv []string
	return command{
		name:    "ci",
		args:    "github|gitlab|buildkite [ARG...]",
		summary: "Limit each job of a CI runner, and clean up after it",
		help:    ciHelp,
		beforeFlags: func() error {
			jobEnv = os.Environ()
			return resetHome()
		},
		define: func(flags *pflag.FlagSet) action {
			f := defineWorkload(flags, settings.CI)
			return func(args []string) (status, error) {
				w, err := f.workload(&contain.Cmd{Env: jobEnv, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr})
				if err != nil {
					return 0, err
				}
				return (&runner{w}).serve(args)
			}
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
