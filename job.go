package contain

import (
	"errors"
	"os/exec"
	"strings"

	"github.com/contain/contain/internal/host"
)

// lookup is what [Command] was asked for, and what it found.
type lookup struct{ name, path string }

// describeJob adds to spec what a job, or a command inside one, has differently.
func (c *Cmd) describeJob(spec *host.Spec) {
	start := &spec.Start
	if start.Empty, start.Adopt = c.Empty, c.Adopt; c.commandless() {
		start.Args = c.Args
	}
	if c.Job == "" {
		return
	}
	spec.Step = &host.Step{Job: c.Job, JobEnv: c.Env == nil, JobGrace: c.Grace == 0, JobSignal: c.StopSignal == nil}
	if c.searchesJob() {
		start.Path = c.lookup.name
	}
	if c.commandless() && spec.Err == nil {
		spec.Err = errors.New("contain: a command in a job cannot be a job itself")
	}
}

func (c *Cmd) commandless() bool { return c.Empty || c.Adopt != 0 }

// searchesJob reports whether Path and Err come from a search that the job must do again.
func (c *Cmd) searchesJob() bool {
	_, notFound := errors.AsType[*exec.Error](c.Err)
	return c.Job != "" && c.lookup.name != "" && c.Path == c.lookup.path && !strings.Contains(c.lookup.name, "/") && (c.Err == nil || notFound)
}

// ownEnviron is the environment as far as it is known without asking a job.
func (c *Cmd) ownEnviron() []string {
	if c.Job != "" && c.Env == nil {
		return nil
	}
	return c.Environ()
}
