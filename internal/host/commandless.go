package host

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"

	"github.com/contain/contain/internal/sys/remedy"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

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
	case namesUser(start.Sys):
		return errors.New("a process that is already running cannot be given a user")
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
