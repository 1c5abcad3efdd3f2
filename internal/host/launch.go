package host

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"strings"
	"time"

	"github.com/contain/contain/internal/host/place"
	"github.com/contain/contain/internal/host/program"
	"github.com/contain/contain/internal/state/layer"
	"github.com/contain/contain/internal/state/ownerless"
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

// Start starts a workload. If that fails, nothing is left running, and the result
// says why. An error in executing the program is the one that os/exec would give.
func Start(ctx context.Context, spec Spec) (*Session, *report.Report, error) {
	p := &plan{Spec: spec, path: spec.Start.Path}
	var leader wire.Started
	err := p.prepare(ctx)
	defer layer.Unlock(p.Start.Isolation.Plan.LayerLock()) // by then the sandbox has its own, or is gone
	if err == nil {
		leader, err = p.launch(ctx)
	}
	if p.launched(); err != nil {
		result, err := p.abort(ctx, err)
		return nil, result, err
	}
	return newSession(p, leader), nil, nil
}

func (p *plan) launch(ctx context.Context) (wire.Started, error) {
	leader, err := p.tryLimits(ctx)
	if !errors.Is(err, errStale) {
		return leader, err
	}
	_ = p.place.Close() // nothing has been in it
	p.place = nil
	s, err := p.spawn(ctx)
	if err != nil {
		return leader, ours(err)
	}
	p.link.replace(s)
	return p.tryLimits(ctx)
}

// tryBackends starts the leader on the first back end that works.
func (p *plan) tryBackends(ctx context.Context) (leader wire.Started, err error) {
	start := &p.Start
	request := place.Request{
		Spec: p.Place, Metered: start.Limits.Metered(), Sampled: start.Idle.CPU || start.Idle.IO,
		SupervisorPID: p.link.supervisorPID(), KeeperPID: p.link.keeperPID(), Pooled: p.Pool != nil, MayMoveHost: p.Wrapper,
		OutlivesLogin: p.outlivesLogin(),
		Claim:         func(cgroup string) { p.link.claim(wire.Claim{Cgroup: cgroup}) }, Spare: p.link.spare,
	}
	defer request.Spare.Close()
	backends, err := place.Backends(&request)
	if err == nil {
		backends, err = p.holdingBackends(backends)
	}
	if err != nil {
		return leader, ours(err)
	}
	var refusals []place.Refusal
	for _, backend := range backends {
		if ctx.Err() != nil {
			return leader, ContextErr(ctx)
		}
		if p.place, err = place.Prepare(ctx, backend, request); err == nil {
			ownerless.NoteTempDirs(p.place.Site.Cgroup, p.link.claims)
			start.Site, start.Limits.Resources = p.place.Site, request.Resources != nil
			start.Delivers = p.streams.Relays() > 0 || p.watch != nil || p.place.MovedHost
			if leader, err = p.link.start(ctx, start); err != nil {
				leader, err = p.adoptThroughManager(ctx, err)
			}
			switch failure, refused := errors.AsType[*wire.Failure](err); {
			case err == nil:
				return leader, nil
			case refused && failure.Stage == wire.Searching:
				return leader, &exec.Error{Name: start.Path, Err: exec.ErrNotFound}
			case refused && failure.Stage == wire.Executing:
				return leader, &fs.PathError{Op: "fork/exec", Path: p.path, Err: failure.Errno}
			case !refused || failure.Stage != wire.Placing:
				return leader, ours(err)
			}
			_ = p.place.Close() // the supervisor tries again, and reports a failure
			p.place = nil
		}
		refusals = append(refusals, place.Refusal{Backend: backend, Err: err})
	}
	return leader, ours(p.explainAdoption(place.Explain(request, refusals)))
}

// abort undoes a start that failed with err, and records the failure.
func (p *plan) abort(ctx context.Context, err error) (*report.Report, error) {
	outcome := Outcome{}
	result := &outcome.Report
	result.Version, result.Reason = report.Version, report.StartFailed
	if lost, ok := errors.AsType[lostError](err); ok {
		defer p.settle(result)
		outcome = p.rescue(wire.Started{}, lost.error)
		err = ours(errors.Join(fmt.Errorf("%s %w", program.Name(p.path), outcome.Lost), ctx.Err()))
		if p.link.watchdog.fired() && ctx.Err() != nil && result.Guarantees.EscapeesHeld && result.SurvivorCount == 0 {
			result.Reason, err = report.Canceled, ours(ContextErr(ctx)) // which is why it was not waited for
		}
	} else if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		result.Reason = report.Canceled
	}
	if p.link != nil {
		_ = p.link.wait() // err already says what went wrong
	}
	_ = p.removeClaims() // the failure to start is the one to tell
	result.Error = new(strings.TrimPrefix(err.Error(), "contain: "))
	if p.journal != nil {
		p.journal.Finish(&outcome.Outcome, alreadyClosed())
	}
	p.close(result)
	return result, err
}

func alreadyClosed() <-chan struct{} {
	closed := make(chan struct{})
	close(closed)
	return closed
}
