package ci

import (
	"bytes"
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/outcome"
	"github.com/contain/contain/internal/state/registry"
	"github.com/contain/contain/internal/state/scratch"
	"github.com/contain/contain/report"
)

// annotatePatience bounds the agent's retries when its service does not answer.
const annotatePatience = 15 * time.Second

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
	if err := h.begin("buildkite-"+registry.NewID(), bootstrap); err != nil {
		return 0, err
	}
	if c.Sandbox != nil && c.Sandbox.Profile != "" {
		return 0, errors.New("a sandbox's profile follows variables that a job can set; name its paths with --read and --write")
	}
	if c.Sandbox != nil && c.Env == nil && !c.Variables.Clear { // the agent describes the job in its variables
		box := c.Sandbox
		c.Sandbox = nil
		c.Env, c.Sandbox = c.Environ(), box
	}
	c.Wrapper, c.LeasePID = true, cmp.Or(c.LeasePID, os.Getppid())
	if c.StopTarget == contain.StopAll && !h.StopAll {
		c.StopTarget = contain.StopLeader
	}
	if seconds, err := strconv.Atoi(os.Getenv("BUILDKITE_SIGNAL_GRACE_PERIOD_SECONDS")); err == nil && seconds > 0 && c.Grace == 0 {
		c.Grace = time.Duration(seconds) * time.Second
	}
	err := c.Run()
	_ = scratch.Remove(h.ownDir(c.Name)) // or a later job does
	if outcome.IsFailure(c.Result, err) {
		h.complain(outcome.Explain(c, err))
	}
	if c.Result.Reason == report.StartFailed {
		return outcome.OfRun(c, err), nil
	}
	lines := linesOf(c.Result)
	h.say(lines, markForBuildkite)
	if style := lines[0].Severity; style != Plain && agent != "" {
		h.annotate(agent, c, style)
	}
	return outcome.OfRun(c, err), nil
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
