package place

import (
	"errors"
	"fmt"
	"os"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/contain/contain/cgroup/limits"
	"github.com/contain/contain/internal/sys/remedy"
	"github.com/contain/contain/report"
)

// Backends lists the back ends to try, in order. It drops Resources that limit nothing.
func Backends(request *Request) ([]report.Backend, error) {
	set, err := limits.New(request.resources())
	if err != nil {
		return nil, fmt.Errorf("resources: %w", err)
	}
	if set.Empty() {
		request.Resources = nil
	}
	switch backend := request.Backend; {
	case backend == report.Cgroup, backend == "" && request.Parent != "":
		return []report.Backend{report.Cgroup}, nil
	case backend == "" && !set.Empty():
		return []report.Backend{report.Cgroup, report.Systemd}, nil
	case backend == "" && request.wantsScope():
		return []report.Backend{report.Cgroup, report.Systemd, report.Subreaper}, nil
	case backend == "":
		return []report.Backend{report.Cgroup, report.Subreaper}, nil
	case backend != report.Systemd && backend != report.Subreaper && backend != report.Pgroup:
		return nil, fmt.Errorf("the %s back end is not for Linux: %w", backend, errors.ErrUnsupported)
	case request.Parent != "":
		return nil, fmt.Errorf("a cgroup parent has no meaning for the %s back end", backend)
	case backend != report.Systemd && !set.Empty():
		return nil, remedy.For(fmt.Errorf("%w: the %s back end cannot limit memory, CPUs or processes", errors.ErrUnsupported, backend), "use auto, cgroup or systemd")
	case backend == report.Pgroup && request.Metered:
		return nil, remedy.For(fmt.Errorf("%w: the pgroup back end cannot limit CPU time", errors.ErrUnsupported), "use auto, cgroup, systemd or subreaper")
	default:
		return []report.Backend{backend}, nil
	}
}

// wantsScope reports whether a scope is worth having for a workload with no
// limits. It uses up a supervisor, and a system service, which has no runtime
// directory, would lose its own limits to it.
func (r Request) wantsScope() bool { return !r.Pooled && os.Getenv("XDG_RUNTIME_DIR") != "" }

func (r Request) resources() *specs.LinuxResources {
	resources := r.Resources
	if resources != nil && resources.Pids != nil && resources.Pids.Limit != nil && *resources.Pids.Limit == 0 {
		// Either forbids every fork, but a leader is born in its cgroup and needs room there.
		resources = new(*resources)
		resources.Pids = new(*resources.Pids)
		resources.Pids.Limit = new(int64(1))
	}
	return resources
}
