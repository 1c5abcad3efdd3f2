package ci

import (
	"bytes"
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/outcome"
	"github.com/contain/contain/report"
)

// annotatePatience bounds the agent's retries when its service does not answer.
const annotatePatience = 15 * time.Second

// accountTime is enough to look at a job, kill it and print its account.
const accountTime = 2 * time.Second

// buildkite runs the agent's bootstrap, which runs the whole job.
func (h *Hook) buildkite(bootstrap []string) (outcome.Status, error) {
	c, agent := h.Cmd, buildkiteAgent()
	switch {
	case len(bootstrap) == 0 && agent == "":
		return 0, errors.New("ci buildkite must be run by Buildkite's agent, and BUILDKITE_BIN_PATH is not set")
	case len(bootstrap) == 0:
		bootstrap = []string{agent, "bootstrap"}
	case !strings.Contains(bootstrap[0], "/"):
		return 0, errors.New("name the bootstrap by its path, since a job can set PATH")
	}
	if err := h.dropJobVariables(); err != nil {
		return 0, err
	}
	// The agent signals our whole group, and a second signal would cut the bootstrap's clean-up short.
	c.SysProcAttr = cmp.Or(c.SysProcAttr, &syscall.SysProcAttr{})
	c.SysProcAttr.Setsid = true
	if c.Sandbox != nil && c.Sandbox.Profile != "" {
		return 0, errors.New("a sandbox's profile follows variables that a job can set; name its paths with --read and --write")
	}
	job := newJob(Buildkite, Identity{os.Getenv("BUILDKITE_JOB_ID"), os.Getenv("BUILDKITE_PIPELINE_SLUG"), os.Getenv("BUILDKITE_LABEL")})
	if err := h.begin(job, os.Getpid(), bootstrap); err != nil {
		return 0, err
	}
	for _, name := range []string{"BIN_PATH", "BUILD_PATH", "CONFIG_PATH", "ENV_FILE", "ENV_JSON_FILE", "GIT_MIRRORS_PATH", "HOOKS_PATH", "JOB_LOG_TMPFILE", "PLUGINS_PATH"} {
		share(c, os.Getenv("BUILDKITE_"+name))
	}
	if c.CI = (&contain.CI{WrapUp: h.WrapUp}); c.StopTarget == contain.StopAll && !h.StopAll {
		c.StopTarget = contain.StopLeader
	}
	if c.Grace == 0 { // the agent kills this process when its own grace ends, so the account must come before
		grace := agentGrace(agent)
		c.Grace = grace - min(grace/3, accountTime)
	}
	status := h.run(job, markForBuildkite)
	if c.Result.Reason != report.StartFailed && agent != "" {
		if style := linesOf(c.Result)[0].Severity; style != Plain {
			h.annotate(agent, c, style)
		}
	}
	return status, nil
}

// agentGrace returns how long the agent waits for a job that it has cancelled, or 0. Version 4 has
// another variable for that than version 3. Each overrides its own, but a job can set the other.
func agentGrace(agent string) time.Duration {
	three, _ := time.ParseDuration(os.Getenv("BUILDKITE_SIGNAL_GRACE_PERIOD_SECONDS") + "s")
	four, _ := time.ParseDuration(os.Getenv("BUILDKITE_CANCEL_SIGNAL_TIMEOUT"))
	if three <= 0 || four <= 0 {
		return max(three, four, 0)
	}
	c := contain.Command(agent, "--version")
	c.Env, c.Timeout = []string{}, annotatePatience
	switch version, _ := c.Output(); {
	case bytes.Contains(version, []byte("version 3.")):
		return three
	case bytes.Contains(version, []byte("version ")):
		return four
	}
	return min(three, four)
}

// dropJobVariables leaves this process none that a pipeline could have set to steer it,
// such as a proxy. Under this runner alone, a job's variables are mixed with the operator's.
func (h *Hook) dropJobVariables() error {
	var passed []string
	for _, entry := range h.Cmd.Variables.Set { // while a bare name still has its value
		if strings.Contains(entry, "=") || strings.ContainsAny(entry, "*?[") || entry == "" { // the last two are refused later
			passed = append(passed, entry)
		} else if value, ok := os.LookupEnv(entry); ok {
			passed = append(passed, entry+"="+value)
		}
	}
	h.Cmd.Variables.Set = passed
	var err error
	ours := []string{stateVariable, "XDG_RUNTIME_DIR", "HOME"} // which have been set afresh
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); !strings.HasPrefix(name, "BUILDKITE_") && !slices.Contains(ours, name) {
			err = errors.Join(err, os.Unsetenv(name))
		}
	}
	return err
}

// buildkiteAgent returns the agent's program, or "". The agent sets that variable, whatever the job says.
func buildkiteAgent() string {
	if dir := os.Getenv("BUILDKITE_BIN_PATH"); dir != "" {
		return filepath.Join(dir, "buildkite-agent")
	}
	return ""
}

// markForBuildkite begins a group of the log that is shown open. The header has none of the job's text.
func markForBuildkite(s Severity, line string) string {
	if s == Plain {
		return line
	}
	return "+++ contain: " + string(s) + "\n" + line
}

// annotate puts the summary of a job that has ended on its build's page. A failure does not fail the job.
func (h *Hook) annotate(agent string, job *contain.Cmd, style Severity) {
	c := contain.Command(agent, "annotate", "--style", string(style), "--context", "contain-"+job.Name)
	c.Env, c.Timeout = job.Environ(), annotatePatience
	c.SysProcAttr = &syscall.SysProcAttr{Credential: job.SysProcAttr.Credential} // since it has the job's variables
	c.Stdin = bytes.NewReader(markdown(cmp.Or(os.Getenv("BUILDKITE_LABEL"), "The job"), job.Result))
	if _, err := c.Output(); err != nil {
		h.complain("the build could not be annotated: " + strings.TrimPrefix(err.Error(), "contain: "))
	}
}
