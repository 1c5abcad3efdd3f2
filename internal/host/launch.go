package host

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"runtime"
	"slices"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/host/place"
	"github.com/contain/contain/internal/state/ownerless"
	"github.com/contain/contain/internal/sys/remedy"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

const (
	// launchPatience is how long a supervisor may take to start the leader, or to answer.
	launchPatience = time.Minute
	// cancelPatience is how much longer it gets once the context is done.
	cancelPatience = 10 * time.Second
)

// errStale says that a supervisor from a pool died before it had read the command.
var errStale = errors.New("stale supervisor")

func (r *run) launch(ctx context.Context) (wire.Started, error) {
	leader, err := r.tryLimits(ctx)
	if !errors.Is(err, errStale) {
		return leader, err
	}
	_ = r.place.Close() // nothing has been in it
	r.place = nil
	s, err := r.spawn(ctx, r.plan.Reuse)
	if err != nil {
		return leader, ours(err)
	}
	r.link.replace(s)
	return r.tryLimits(ctx)
}

// tryLimits starts the leader under the kernel's limits or, failing that and if
// the caller allows it, under sampled ones.
func (r *run) tryLimits(ctx context.Context) (leader wire.Started, err error) {
	const measurable = runtime.GOOS == "linux" || runtime.GOOS == "darwin" // it tells a process's share of memory
	p, sampled := r.plan, r.plan.Limits
	var rest *specs.LinuxResources
	rest, sampled.Memory, sampled.Tasks = config.SplitLimits(p.Resources)
	if p.SampledLimits && r.job != nil && !canLimit(r.job) {
		return r.tryBackends(ctx, rest, sampled)
	}
	leader, err = r.tryBackends(ctx, p.Resources, p.Limits)
	switch {
	case !sampled.Sampled() || !measurable || !errors.Is(err, errors.ErrUnsupported):
	case p.SampledLimits:
		return r.tryBackends(ctx, rest, sampled)
	case rest == nil:
		err = remedy.For(err, "or "+place.SamplingRemedy())
	}
	return leader, err
}

// tryBackends starts the leader on the first back end that works.
func (r *run) tryBackends(ctx context.Context, resources *specs.LinuxResources, limits wire.Limits) (leader wire.Started, err error) {
	p := r.plan
	request := place.Request{
		Resources: resources, Metered: limits.Metered(), Sampled: p.Idle.Counts(config.CPU | config.IO),
		SupervisorPID: r.link.supervisorPID(), KeeperPID: r.link.keeperPID(), Pooled: r.Pool != nil, MayMoveHost: p.Wrapper,
		// A workload with a lease is not meant to outlive the login.
		OutlivesLogin: r.config.OutlivesHost() && p.LeasePID == 0 && p.LeaseFile == nil,
		Claim:         func(cgroup string) { r.link.claim(wire.Claim{Cgroup: cgroup}) }, Spare: r.link.spare,
	}
	defer request.Spare.Close()
	if request.Adopts = p.Adopt != 0; r.job != nil {
		request.JobV1, request.JobPID = r.job.V1, r.job.PID
	}
	request.Backend, request.Parent = r.Predecessor.site(&p.Config)
	backends, err := place.Backends(&request)
	if err == nil && p.Adopt != 0 { // only a cgroup can hold a process that is not a child
		backends = slices.DeleteFunc(backends, func(b report.Backend) bool { return b != report.Cgroup && b != report.Systemd })
		if len(backends) == 0 {
			err = r.explainAdoption(fmt.Errorf("the %s back end has none: %w", p.Backend, errors.ErrUnsupported))
		}
	}
	if err != nil {
		return leader, ours(err)
	}
	limits.Resources = request.Resources != nil
	var refusals []place.Refusal
	for _, backend := range backends {
		if ctx.Err() != nil {
			return leader, ContextErr(ctx)
		}
		if r.place, err = place.Prepare(ctx, backend, request); err == nil {
			ownerless.NoteTempDirs(r.place.Site.Cgroup, r.link.claims)
			leader, err = r.attempt(ctx, limits)
			switch failure, refused := errors.AsType[*wire.Failure](err); {
			case err == nil:
				return leader, nil
			case refused && failure.Stage == wire.Searching:
				return leader, &exec.Error{Name: p.Path, Err: exec.ErrNotFound}
			case refused && failure.Stage == wire.Executing:
				return leader, &fs.PathError{Op: "fork/exec", Path: r.config.Path, Err: failure.Errno}
			case !refused || failure.Stage != wire.Placing:
				return leader, ours(err)
			}
			_ = r.place.Close() // the supervisor tries again, and reports a failure
			r.place = nil
		}
		refusals = append(refusals, place.Refusal{Backend: backend, Err: err})
	}
	return leader, ours(r.explainAdoption(place.Explain(request, refusals)))
}

// attempt sends the supervisor the plan, with the place that has been made for it.
func (r *run) attempt(ctx context.Context, limits wire.Limits) (wire.Started, error) {
	start := *r.plan
	start.Site, start.Limits, start.Resources = r.place.Site, limits, nil
	start.Delivers = start.Delivers || r.place.MovedHost
	leader, err := r.link.start(ctx, &start)
	// If the supervisor found a process fit to adopt but may not move it, systemd is asked to.
	failure, refused := errors.AsType[*wire.Failure](err)
	if start.Adopt == 0 || start.Site.Backend != report.Systemd || !refused || failure.Stage != wire.Placing || !errors.Is(err, fs.ErrPermission) {
		return leader, err
	}
	if err := r.place.Attach(ctx, start.Adopt); err != nil {
		return leader, wire.Fail(wire.Placing, err)
	}
	return r.link.start(ctx, &start)
}

func (r *run) explainAdoption(err error) error {
	if r.config.Adopt == 0 {
		return err
	}
	cause, _ := remedy.Split(err)
	if errors.Is(err, errors.ErrUnsupported) { // which decides whether sampled limits are tried
		cause = config.Unsupported(cause.Error())
	}
	return remedy.For(fmt.Errorf("adopting a process needs a cgroup: %w", cause),
		"run both it and contain in a service with Delegate=yes, or name a cgroup that is delegated to this user as the parent")
}
