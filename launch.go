package contain

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/contain/contain/internal/lease"
	"github.com/contain/contain/internal/placement"
	"github.com/contain/contain/internal/supervisor"
	"github.com/contain/contain/report"
)

const (
	// launchPatience is how long a supervisor may take to start the leader.
	launchPatience = time.Minute
	// cancelPatience is how much longer it gets once the context is done.
	cancelPatience = 10 * time.Second
)

func (r *run) hireSupervisor() error {
	switch c := r.cmd; {
	case c.Wrapper && c.Pool != nil:
		return errors.New("a Wrapper runs one command, and has no use for a Pool")
	case c.Wrapper:
		r.becomeWrapper()
	case c.Pool != nil:
		if err := r.borrowSupervisor(); err != nil || r.supervisor != nil {
			return err
		}
	}
	return r.spawnSupervisor()
}

func (r *run) spawnSupervisor() (err error) {
	if r.supervisor, err = supervisor.Spawn(r.cmd.Supervisor); err != nil {
		return fmt.Errorf("start the supervisor: %w", err)
	}
	return nil
}

// claim makes the supervisor answer for something that is about to be created.
func (r *run) claim(claim lease.Claim) {
	r.claims = append(r.claims, claim)
	_ = r.supervisor.Send(lease.Request{Claim: &claim}) // a dead supervisor shows at the launch
}

// errStale says that a supervisor from a pool died before it had read the command.
var errStale = errors.New("stale supervisor")

// launch starts the leader.
func (r *run) launch() error {
	err := r.tryBackends()
	if !errors.Is(err, errStale) {
		return err
	}
	_ = r.place.Close() // nothing has been in it
	_ = r.supervisor.Wait()
	r.place, r.borrowed = nil, false
	if err := r.spawnSupervisor(); err != nil {
		return ours(err)
	}
	claims := r.claims
	r.claims = nil
	for _, claim := range claims {
		r.claim(claim)
	}
	return r.tryBackends()
}

// tryBackends starts the leader on the first back end that works.
func (r *run) tryBackends() error {
	r.placement.SupervisorPID = r.supervisor.PID
	r.placement.Claim = func(cgroup string) { r.claim(lease.Claim{Cgroup: cgroup}) }
	backends, err := placement.Backends(r.placement)
	if err != nil {
		return ours(err)
	}
	var refusals []placement.Refusal
	for _, backend := range backends {
		if r.context().Err() != nil {
			return r.contextErr()
		}
		if r.place, err = placement.Prepare(r.context(), backend, r.placement); err == nil {
			err = r.startLeader()
			if failure, ok := errors.AsType[*lease.Failure](err); !ok || failure.Stage != lease.Placing {
				return r.blame(err)
			}
			_ = r.place.Close() // the supervisor tries again, and reports a failure
			r.place = nil
		}
		refusals = append(refusals, placement.Refusal{Backend: backend, Err: err})
	}
	return ours(placement.Explain(r.placement, refusals))
}

// blame words a failure to execute as os/exec does.
func (r *run) blame(err error) error {
	if failure, ok := errors.AsType[*lease.Failure](err); ok && failure.Stage == lease.Executing {
		return &fs.PathError{Op: "fork/exec", Path: r.cmd.Path, Err: failure.Errno}
	}
	if err != nil {
		return ours(err)
	}
	return nil
}

func (r *run) startLeader() error {
	r.start.Site, r.start.Relayed = r.place.Site, r.streams.sources()
	r.watchdog.arm(r.supervisor, launchPatience)
	defer r.watchdog.disarm()
	if ctx := r.cmd.ctx; ctx != nil {
		hurried := make(chan struct{})
		stop := context.AfterFunc(ctx, func() {
			defer close(hurried)
			r.watchdog.arm(r.supervisor, cancelPatience)
		})
		defer func() {
			if !stop() {
				<-hurried
			}
		}()
	}

	unsent := r.supervisor.Send(lease.Request{Start: &r.start})
	if unsent != nil && !lease.Broken(unsent) {
		return fmt.Errorf("pass the command to the supervisor: %w", unsent)
	}
	notice, err := r.receive() // one that has left may have said why
	switch {
	case r.borrowed && (unsent != nil || lease.Broken(err)):
		return errStale
	case err == nil && notice.Started != nil:
		r.leader = *notice.Started
		return nil
	case err == nil && notice.StartFailed != nil:
		return notice.StartFailed
	}
	r.result = r.rescue(err)
	r.supervisor = nil
	if r.watchdog.fired() && r.context().Err() != nil && r.result.Guarantees.EscapeesHeld && r.result.SurvivorCount == 0 {
		r.result.Reason = report.Canceled // which is why it was not waited for
		return r.contextErr()
	}
	return errors.Join(fmt.Errorf("%s %w", r.cmd.program(), r.loss), r.context().Err())
}
