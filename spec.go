package contain

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/contain/contain/internal/host"
	"github.com/contain/contain/internal/host/place"
	"github.com/contain/contain/internal/host/sandbox"
	"github.com/contain/contain/internal/host/stdio"
	"github.com/contain/contain/internal/sys/account"
	"github.com/contain/contain/internal/wire"
)

// spec is the Cmd as plain data.
func (c *Cmd) spec() host.Spec {
	policy, policyErr := c.endingPolicy()
	idle, idleErr := c.idlePolicy()
	spec := host.Spec{
		Start: wire.Start{
			Path: c.Path, Args: c.argv(), Env: c.ownEnviron(), Dir: c.Dir, Files: c.ExtraFiles, Sys: c.SysProcAttr,
			Policy: policy, Timeout: c.Timeout, Idle: idle, LeasePID: c.LeasePID, LeaseFile: c.LeaseFile,
			Empty: c.Empty, Adopt: c.Adopt, Limits: wire.Limits{CPUTime: c.CPUTime}, Diagnosis: wire.Diagnosis{ShowArgs: c.ShowArgs},
			Naming: wire.Naming{Name: c.Name, FailLeftovers: c.Leftovers == FailLeftovers},
		},
		Err:     c.checkCommand(),
		Stdio:   stdio.Spec{Stdin: c.Stdin, Stdout: markPrompt(c.Stdout), Stderr: markPrompt(c.Stderr), PTY: c.PTY, KeepInputOpen: c.KeepInputOpen, WaitDelay: c.WaitDelay},
		Place:   place.Spec{Backend: c.Backend, Parent: c.CgroupParent, Resources: c.Resources},
		Sandbox: (*sandbox.Spec)(c.Sandbox), PIDNamespace: c.PIDNamespace, Ready: c.Ready.spec(),
		TempDirEnv: c.TempDirEnv, TempDirLink: c.TempDirLink, SHA256: c.SHA256,
		Detach: c.Detach, LogLimit: c.LogLimit, ReportPath: c.ReportPath, EventsPath: c.EventsPath,
		TimelinePath: c.TimelinePath, SummaryPath: c.SummaryPath, SampledLimits: c.SampledLimits, BeforeStop: c.BeforeStop,
		Supervisor: c.Supervisor, Wrapper: c.Wrapper,
	}
	c.describeJob(&spec)
	if c.Pool != nil {
		spec.Pool = &c.Pool.pool
	}
	if c.Timeout < 0 || c.IdleTimeout < 0 {
		policyErr = errors.New("a timeout cannot be negative")
	} else if c.CPUTime < 0 {
		policyErr = errors.New("CPUTime is negative")
	}
	if err := cmp.Or(policyErr, idleErr, c.checkLeases()); spec.Err == nil && err != nil {
		spec.Err = fmt.Errorf("contain: %w", err)
	}
	return spec
}

// checkCommand checks what os/exec does, in its order.
func (c *Cmd) checkCommand() error {
	switch {
	case c.Path == "" && c.Err == nil && !c.commandless():
		return errNoCommand
	case c.Err != nil && !c.searchesJob():
		return c.Err
	case c.Cancel != nil && c.ctx == nil:
		return errNoContext
	case c.context().Err() != nil:
		return host.ContextErr(c.ctx)
	case slices.ContainsFunc(c.Env, func(entry string) bool { return strings.ContainsRune(entry, 0) }):
		return errors.New("exec: environment variable contains NUL")
	}
	if c.Dir != "" && c.Job == "" {
		if _, err := os.Stat(c.Dir); err != nil {
			return &fs.PathError{Op: "chdir", Path: c.Dir, Err: errors.Unwrap(err)}
		}
		if !c.restarts { // whose directory may have been inherited, which takes no permission
			return account.CheckEnter(c.SysProcAttr, c.Dir)
		}
	}
	return nil
}

func (c *Cmd) checkLeases() error {
	if c.LeasePID < 0 {
		return fmt.Errorf("lease on process %d: no such process", c.LeasePID)
	}
	if c.LeaseFile == nil {
		return nil
	}
	info, err := c.LeaseFile.Stat()
	if err != nil {
		return fmt.Errorf("lease on a descriptor: %w", err)
	}
	if info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) == 0 {
		return errors.New("lease on a descriptor: it is neither a pipe nor a socket")
	}
	return nil
}

// lookup is what [Command] was asked for, and what it found.
type lookup struct{ name, path string }

// describeJob adds to spec what a job, or a command inside one, has differently.
func (c *Cmd) describeJob(spec *host.Spec) {
	start := &spec.Start
	if c.commandless() {
		start.Args = c.Args
	}
	if c.Job == "" {
		return
	}
	spec.Step = &host.Step{Job: c.Job, JobEnv: c.takesJobEnv(), JobGrace: c.Grace == 0, JobSignal: c.StopSignal == nil}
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
	if c.takesJobEnv() {
		return nil
	}
	return c.Environ()
}

// takesJobEnv reports whether the command has a job's environment, unchanged.
func (c *Cmd) takesJobEnv() bool { return c.Job != "" && c.Env == nil && c.user == nil }
