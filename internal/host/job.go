package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"runtime"
	"strings"

	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/gateway/network"
	"github.com/contain/contain/internal/sandbox/layer"
	"github.com/contain/contain/internal/state/registry"
	"github.com/contain/contain/internal/sys/remedy"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// enter connects to a job's supervisor, and returns what that says of the job.
func enter(ctx context.Context, name string) (lease *wire.Host, job *wire.Job, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, answerPatience, registry.ErrSilent)
	defer cancel()
	if runtime.GOOS != "linux" {
		_, err := registry.Entry{}.Enter(ctx) // which refuses
		return nil, nil, cmp.Or(registry.CheckName(name), fmt.Errorf("%s: %w", name, err))
	}
	err = registry.With(name, func(entry registry.Entry) (err error) {
		if lease, err = entry.Enter(ctx); err != nil {
			return err
		}
		interrupt := context.AfterFunc(ctx, func() { lease.Close() })
		notice, lost := lease.Receive()
		switch job = notice.Entered; {
		case !interrupt():
			err = context.Cause(ctx)
		case notice.StartFailed != nil:
			err = notice.StartFailed
		case errors.Is(lost, wire.ErrProtocol):
			err = remedy.For(lost, "stop it, and start it again")
		case lost != nil || job == nil:
			err = registry.ErrGone
		}
		if err != nil {
			lease.Close()
		}
		return err
	})
	return lease, job, err
}

// JobEnviron returns the environment of a running job, or none.
func JobEnviron(ctx context.Context, name string) []string {
	lease, job, err := enter(ctx, name)
	if err != nil {
		return []string{}
	}
	lease.Close()
	return append([]string{}, job.Env...)
}

// enterJob stands in for the start of a supervisor. It returns c with what that takes from the job.
func (r *run) enterJob(ctx context.Context, c config.Config) (_ config.Config, err error) {
	lease, job, err := enter(ctx, c.Job.Name)
	if err != nil {
		return c, err
	}
	r.job, r.link = job, newLink(&process{Process: new(os.Process), lease: lease, remote: true}, false)
	if err := checkInJob(&c, job); err != nil {
		return c, err
	}
	if err := network.CheckCommand(&c, job.Imposed); err != nil {
		return c, err
	}
	if c.Sys, err = withJobUser(&c, job); err != nil {
		return c, err
	}
	if err := layer.Refresh(ctx, job.Layer); err != nil {
		return c, err
	}
	if c.Wrapper {
		r.becomeWrapper(report.Pgroup) // no orphan of the command can fall to this process
		r.wrapper.Adopter = nil
	}
	return inheritFrom(job, c), nil
}

// canLimit reports whether the kernel can hold a command in job to limits of its own.
func canLimit(job *wire.Job) bool { return !job.Isolated && job.Cgroup != "" }

func checkInJob(c *config.Config, job *wire.Job) error {
	refuse := func(what, why string) error {
		return fmt.Errorf("%s: a command cannot have %s in a job %s: %w", c.Job.Name, what, why, errors.ErrUnsupported)
	}
	const isolated = "that has a sandbox or PID namespace"
	enforced := c.Resources
	if c.SampledLimits && !canLimit(job) {
		enforced, _, _ = config.SplitLimits(enforced)
	}
	switch {
	case enforced != nil && job.Isolated:
		return remedy.For(refuse("limits of its own", isolated), "put them on the job")
	case enforced != nil && job.Cgroup == "":
		return refuse("limits of its own", "that has no cgroup")
	case !job.Isolated:
		return nil
	case len(c.TempDirEnv) > 0 || c.TempDirLink != "":
		return refuse("a temporary directory of its own", isolated)
	case c.Ready != nil && (c.Ready.Notify || c.Ready.HTTP != ""):
		return remedy.For(refuse("readiness by URL or sd_notify", isolated), "wait for a port or a line of output")
	}
	return nil
}

func inheritFrom(job *wire.Job, c config.Config) config.Config {
	if c.Backend = report.Subreaper; job.Cgroup != "" {
		c.Backend, c.CgroupParent = report.Cgroup, job.Cgroup
	}
	if c.Job.Env {
		c.Env = job.Env
	} else if _, has := c.Env.Lookup("TMPDIR"); !has && job.Protections != nil {
		c.Env = c.Env.With("TMPDIR", job.Env.Get("TMPDIR"))
	}
	if !c.Job.Env {
		c.Env = network.Impose(c.Env, job.Imposed)
	}
	if c.Dir == "" {
		c.Dir = job.Dir
	} else {
		if !path.IsAbs(c.Dir) {
			c.Dir = job.Dir + "/" + c.Dir // Join would take ".." for a matter of spelling
		}
		if _, has := c.Env.Lookup("PWD"); has {
			c.Env = c.Env.With("PWD", path.Clean(c.Dir))
		}
	}
	if c.Job.Grace {
		c.Ending.Grace = job.Ending.Grace
	}
	if c.Job.StopSignal {
		c.Ending.StopSignal = job.Ending.StopSignal
	}
	return c
}

// relaysFiles reports whether output must reach the caller's files through pipes. A
// sandbox that is already running could not open them again as /dev/stdout.
func (r *run) relaysFiles() bool {
	return r.job != nil && r.job.Protections != nil && (isRegular(r.config.Streams.Stdout) || isRegular(r.config.Streams.Stderr))
}

func isRegular[Stream any](stream Stream) bool {
	file, ok := any(stream).(*os.File)
	if !ok {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode().IsRegular()
}

// lostInJob returns the error for a step that the job's supervisor had to end, or else nil.
func lostInJob(result *report.Report) error {
	if result.Reason != report.SupervisorLost || result.Error == nil {
		return nil
	}
	return fmt.Errorf("%w%s", ErrSupervisorLost, strings.TrimPrefix(*result.Error, ErrSupervisorLost.Error()))
}
