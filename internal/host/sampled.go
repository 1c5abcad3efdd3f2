package host

import (
	"context"
	"errors"
	"reflect"
	"runtime"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/contain/contain/internal/host/place"
	"github.com/contain/contain/internal/sys/remedy"
	"github.com/contain/contain/internal/wire"
)

// measurable says that this system tells a process's share of memory, and has a use for that.
const measurable = runtime.GOOS == "linux" || runtime.GOOS == "darwin"

// tryLimits starts the leader under the kernel's limits or, failing that and if
// the caller allows it, under sampled ones.
func (p *plan) tryLimits(ctx context.Context) (wire.Started, error) {
	rest, memory, tasks := splitLimits(p.Place.Resources)
	possible := memory > 0 || tasks > 0
	if p.SampledLimits && !possible && !p.Start.Limits.Sampled() {
		return wire.Started{}, ours(errors.New("sampled limits have no effect without a limit on memory or processes"))
	}
	leader, err := p.tryBackends(ctx)
	switch {
	case !possible || !measurable || !errors.Is(err, errors.ErrUnsupported):
		return leader, err
	case p.SampledLimits:
		p.sampleLimits()
		return p.tryBackends(ctx)
	case rest == nil && p.Wrapper:
		return leader, remedy.For(err, "or "+place.SamplingRemedy)
	case rest == nil:
		return leader, remedy.For(err, "or set SampledLimits, to have the workload watched and ended when it passes the limit")
	}
	return leader, err
}

// sampleLimits leaves to the supervisor the limits that it can hold, if the caller allows that.
func (p *plan) sampleLimits() {
	if p.SampledLimits {
		p.Place.Resources, p.Start.Limits.Memory, p.Start.Limits.Tasks = splitLimits(p.Place.Resources)
	}
}

// splitLimits takes out of r the limits that sampling can hold. The rest is nil if nothing is left.
func splitLimits(r *specs.LinuxResources) (rest *specs.LinuxResources, memory, tasks uint64) {
	if r == nil {
		return nil, 0, 0
	}
	rest = new(*r)
	if m := r.Memory; m != nil && m.Limit != nil && *m.Limit > 0 && (m.Swap == nil || *m.Swap == *m.Limit) {
		memory, rest.Memory = uint64(*m.Limit), new(*m)
		if rest.Memory.Limit, rest.Memory.Swap = nil, nil; *rest.Memory == (specs.LinuxMemory{}) {
			rest.Memory = nil
		}
	}
	if r.Pids != nil && r.Pids.Limit != nil && *r.Pids.Limit >= 0 {
		tasks, rest.Pids = uint64(max(*r.Pids.Limit, 1)), nil
	}
	if len(rest.Unified) == 0 {
		rest.Unified = nil
	}
	if reflect.ValueOf(*rest).IsZero() {
		rest = nil
	}
	return rest, memory, tasks
}
