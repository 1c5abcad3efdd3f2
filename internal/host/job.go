package host

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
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

var errSilent = errors.New("its supervisor does not answer; it may have been suspended")

// A Step is the settings of a command that is to run inside a job.
type Step struct {
	Job string
	// These say which of the job's settings the command takes for want of its own.
	JobEnv, JobGrace, JobSignal bool
}

// enter connects to a job's supervisor, and returns what that says of the job.
func enter(ctx context.Context, name string) (*wire.Host, *wire.Job, error) {
	if err := registry.CheckName(name); err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, answerPatience, errSilent)
	defer cancel()
	var job *wire.Job
	lease, err := dialJob(ctx, name)
	if err == nil {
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
	}
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", name, err)
	}
	return lease, job, nil
}

func dialJob(ctx context.Context, name string) (lease *wire.Host, err error) {
	if runtime.GOOS != "linux" {
		return registry.Entry{}.Enter(ctx) // which refuses
	}
	err = withNamed(name, func(entry registry.Entry) (err error) {
		lease, err = entry.Enter(ctx)
		return err
	})
	return lease, err
}

// withNamed calls use with the workload that has or last had name.
func withNamed(name string, use func(registry.Entry) error) error {
	dir, err := registry.DefaultDir()
	if err != nil {
		return fmt.Errorf("state directory: %w", err)
	}
	var entry registry.Entry
	names, err := registry.Open(dir)
	if err == nil {
		defer names.Close()
		entry, err = names.Find(name)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return registry.ErrNoWorkload
	} else if err != nil {
		return err
	}
	return use(entry)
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
	if err := p.checkStepIn(job); err != nil {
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

// checkCommandless checks a workload that is empty, or adopts its leader.
func (p *plan) checkCommandless() error {
	start, what := &p.Start, "an empty workload"
	if start.Policy.SpareLeader && start.Adopt == 0 {
		return errors.New("only a leader that was adopted can be spared the stop signal")
	}
	if start.Adopt != 0 {
		what = "a workload that adopts a process"
	} else if !start.Empty {
		return nil
	}
	streams := p.Stdio
	switch {
	case runtime.GOOS != "linux":
		return fmt.Errorf("%s needs Linux: %w", what, errors.ErrUnsupported)
	case start.Empty && start.Adopt != 0:
		return errors.New("a workload cannot both be empty and adopt a process")
	case start.Path != "" || len(start.Args) > 0:
		return fmt.Errorf("%s has no command", what)
	case start.Naming.Name == "":
		return fmt.Errorf("%s needs a name", what)
	case streams.Stdin != nil || streams.Stdout != nil || streams.Stderr != nil || streams.PTY || len(start.Files) > 0 || p.SHA256 != nil || p.Ready != nil:
		return fmt.Errorf("%s has no streams, terminal, checksum or readiness", what)
	case start.Empty && p.Place.Backend == report.Pgroup:
		return fmt.Errorf("the pgroup back end cannot hold %s: %w", what, errors.ErrUnsupported)
	case start.Empty && (start.Policy.Leftovers != wire.Kill || start.Naming.FailLeftovers):
		return fmt.Errorf("%s has no command that could leave anything behind", what)
	case start.Empty:
		return nil
	case start.Adopt <= 1 || (start.Adopt == os.Getpid() && !p.Detach):
		return fmt.Errorf("process %d cannot be adopted", start.Adopt)
	case p.Sandbox != nil || p.PIDNamespace:
		return errors.New("a process that is already running cannot be given a sandbox or a PID namespace")
	case start.Idle.Output:
		return errors.New("the output of an adopted process cannot be watched for idleness")
	}
	return nil
}

// holdingBackends narrows the back ends to those that can hold a process that is not a child.
func (p *plan) holdingBackends(backends []report.Backend) ([]report.Backend, error) {
	if p.Start.Adopt == 0 {
		return backends, nil
	}
	backends = slices.DeleteFunc(backends, func(b report.Backend) bool { return b != report.Cgroup && b != report.Systemd })
	if len(backends) == 0 {
		return nil, p.explainAdoption(fmt.Errorf("the %s back end has none: %w", p.Place.Backend, errors.ErrUnsupported))
	}
	return backends, nil
}

func (p *plan) explainAdoption(err error) error {
	if p.Start.Adopt == 0 {
		return err
	}
	cause, _ := remedy.Split(err)
	return remedy.For(fmt.Errorf("adopting a process needs a cgroup: %w", cause),
		"run both it and contain in a service with Delegate=yes, or name a cgroup that is delegated to this user as the parent")
}

// lostInJob returns the error for a step that the job's supervisor had to end, or else nil.
func lostInJob(result *report.Report) error {
	if result.Reason != report.SupervisorLost || result.Error == nil {
		return nil
	}
	return fmt.Errorf("%w%s", ErrSupervisorLost, strings.TrimPrefix(*result.Error, ErrSupervisorLost.Error()))
}
