package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"

	"github.com/contain/contain/internal/host/wrapper"
	"github.com/contain/contain/internal/state/registry"
	"github.com/contain/contain/internal/sys/remedy"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// A Step is the settings of a command that is to run inside a job.
type Step struct {
	Job string
	// These say which of the job's settings the command takes for want of its own.
	JobEnv, JobGrace, JobSignal bool
}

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

// enterJob stands in for the start of a supervisor.
func (p *plan) enterJob(ctx context.Context) error {
	if err := p.checkStep(); err != nil {
		return err
	}
	lease, job, err := enter(ctx, p.Step.Job)
	if err != nil {
		return err
	}
	p.job, p.link = job, newLink(&process{Process: new(os.Process), lease: lease, remote: true}, false)
	if err := cmp.Or(p.checkStepIn(job), p.takeJobUser(job)); err != nil {
		return err
	}
	if p.Place.Backend = report.Subreaper; job.Cgroup != "" {
		p.Place.Backend, p.Place.Parent = report.Cgroup, job.Cgroup
	}
	p.inheritFrom(job)
	if p.Wrapper {
		p.wrapper = wrapper.Become(&p.Start, report.Pgroup) // no orphan of the command can fall to this process
		p.wrapper.Adopter = nil
		if job.Protections == nil {
			return p.passInherited()
		}
	}
	return nil
}

func (p *plan) checkStep() error {
	for _, setting := range []struct {
		what  string
		given bool
	}{
		{"a name", p.Start.Naming.Name != "" || p.Detach},
		{"a sandbox or PID namespace", p.Sandbox != nil || p.PIDNamespace},
		{"a back end or cgroup parent", p.Place.Backend != "" || p.Place.Parent != ""},
		{"a Supervisor or Pool", p.Supervisor != "" || p.Pool != nil},
		{"a checksum", p.SHA256 != nil},
	} {
		if setting.given {
			return fmt.Errorf("a command in a job cannot have %s of its own", setting.what)
		}
	}
	return nil
}

func (p *plan) checkStepIn(job *wire.Job) error {
	refuse := func(what, why string) error {
		return fmt.Errorf("%s: a command cannot have %s in a job %s: %w", p.Step.Job, what, why, errors.ErrUnsupported)
	}
	const isolated = "that has a sandbox or PID namespace"
	if job.Isolated || job.Cgroup == "" {
		p.sampleLimits()
	}
	switch {
	case p.Place.Resources != nil && job.Isolated:
		return remedy.For(refuse("limits of its own", isolated), "put them on the job")
	case p.Place.Resources != nil && job.Cgroup == "":
		return refuse("limits of its own", "that has no cgroup")
	case !job.Isolated:
		return nil
	case p.BeforeStop != "":
		return remedy.For(refuse("a command before the stop", isolated), "put it on the job")
	case p.Start.LeaseFile != nil:
		return refuse("a lease on a descriptor", isolated)
	case len(p.TempDirEnv) > 0 || p.TempDirLink != "":
		return refuse("a temporary directory of its own", isolated)
	case p.Ready != nil && (p.Ready.Notify || p.Ready.HTTP != ""):
		return remedy.For(refuse("readiness by URL or sd_notify", isolated), "wait for a port or a line of output")
	}
	return nil
}

func (p *plan) inheritFrom(job *wire.Job) {
	start := &p.Start
	if p.Step.JobEnv {
		start.Env = job.Env
	} else if i := slices.IndexFunc(job.Env, isTempDir); i >= 0 && job.Protections != nil && !slices.ContainsFunc(start.Env, isTempDir) {
		start.Env = append(start.Env, job.Env[i])
	}
	if dir := start.Dir; dir == "" {
		start.Dir = job.Dir
	} else {
		if !path.IsAbs(dir) {
			start.Dir = job.Dir + "/" + dir // Join would take ".." for a matter of spelling
		}
		if slices.ContainsFunc(start.Env, func(entry string) bool { return strings.HasPrefix(entry, "PWD=") }) {
			start.Setenv("PWD", path.Clean(start.Dir))
		}
	}
	if p.Step.JobGrace {
		start.Policy.Grace = job.Policy.Grace
	}
	if p.Step.JobSignal {
		start.Policy.StopSignal = job.Policy.StopSignal
	}
	start.Isolation.Protections, p.Stdio.Multiplexer = job.Protections, job.Terminals
}

func isTempDir(entry string) bool { return strings.HasPrefix(entry, "TMPDIR=") }

// relaysFiles reports whether output must reach the caller's files through pipes. A
// sandbox that is already running could not open them again as /dev/stdout.
func (p *plan) relaysFiles() bool {
	return p.job != nil && p.job.Protections != nil && (isRegular(p.Stdio.Stdout) || isRegular(p.Stdio.Stderr))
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
