// Package host is one run from the caller's side. [Start] plans a [config.Config],
// and has a supervisor carry the plan out; a [Session] follows the workload.
//
// The host copies bytes and passes on what it sees. It decides nothing and
// writes no result, unless the supervisor has died or is stuck.
package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"

	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/gateway/network"
	"github.com/contain/contain/internal/host/place"
	"github.com/contain/contain/internal/host/ready"
	"github.com/contain/contain/internal/host/stdio"
	"github.com/contain/contain/internal/host/wrapper"
	"github.com/contain/contain/internal/sandbox/layer"
	"github.com/contain/contain/internal/state/journal"
	"github.com/contain/contain/internal/state/scratch"
	"github.com/contain/contain/internal/sys/reserve"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// A Caller is what a start needs beyond its Config.
type Caller struct {
	// Err, if not nil, is why the run must not start. It is still reported.
	Err  error
	Pool *Pool
	// Predecessor, if not nil, is the workload that this one restarts.
	Predecessor *Predecessor
	// Inherited is a detached workload's environment without what files and typed values
	// have added. Its supervisor holds that in memory, for a restart.
	Inherited config.Env

	probe bool // the host runs it as a check, and it inherits no descriptor
}

// An Outcome is how a run went: the one result, and the errors that only the host can give.
type Outcome struct {
	wire.Outcome
	Released bool          // before the leader's end
	Hurry    report.Reason // the first cause for ending it, if there was one
	Lost     error         // what became of the supervisor
	Stream   error         // of a relay
}

// A run is what the host holds for one workload.
type run struct {
	Caller
	config *config.Config // as it was given
	// plan is nil until planning is complete, and does not change after that.
	plan *wire.Start

	results results
	journal *journal.Journal
	naming  wire.Naming
	wrapper *wrapper.Wrapper
	link    *link
	job     *wire.Job // that it runs inside, or nil
	tempDir string
	program verifiedProgram
	watch   *ready.Watch
	network *network.Network
	private *privacy
	streams *stdio.Streams
	place   *place.Place

	withheld []int      // a wrapper's descriptors that are not for the workload
	lent     []*os.File // which the supervisor has its own copies of after the launch
}

// Start starts a workload. If that fails, nothing is left running, and the result
// says why. An error in executing the program is the one that os/exec would give.
func Start(ctx context.Context, c *config.Config, caller Caller) (*Session, *report.Report, error) {
	r := &run{Caller: caller, config: c}
	var leader wire.Started
	err := r.prepare(ctx)
	if err == nil {
		defer layer.Unlock(r.plan.Isolation.Plan.LayerLock()) // by then the sandbox has its own, or is gone
		leader, err = r.launch(ctx)
	}
	r.launched()
	if err != nil {
		result, err := r.abort(ctx, err)
		return nil, result, err
	}
	return newSession(r, leader), nil, nil
}

// prepare does all that comes before the launch.
func (r *run) prepare(ctx context.Context) error {
	if err := r.openResults(ctx); err != nil {
		return ours(err)
	} else if err := r.config.Validate(); err != nil {
		return ours(err)
	} else if r.Err != nil {
		return r.Err
	} else if r.config.Service != nil && r.config.Job == nil { // the launch runs the service's leader, and would not notice a missing command
		if err := checkProgram(ctx, r.config); err != nil {
			return err
		}
	}
	plan, err := r.makePlan(ctx)
	if err != nil && ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		return ours(ContextErr(ctx))
	} else if err != nil {
		return ours(err)
	}
	if r.plan = plan; r.wrapper != nil {
		if err := r.wrapper.Catch(plan, r.streams.PTY()); err != nil {
			return ours(err)
		}
	}
	r.reserveThreads()
	return nil
}

// reserveThreads takes what the host needs to see the workload out, or to end it without its supervisor.
func (r *run) reserveThreads() {
	const parallel = 2 // more, for goroutines on several processors
	relays := r.streams.Relays()
	onlySignals := r.wrapper != nil && relays == 0 && r.watch == nil
	reserve.Soon(r.plan.Roomy && r.plan.Wrapper, func() {
		if onlySignals {
			runtime.GOMAXPROCS(1)
			reserve.Threads(reserve.Basic)
		} else {
			reserve.Threads(reserve.Basic + parallel + relays)
		}
	})
}

// launched lets go of what only the launch needed, whether or not that succeeded.
func (r *run) launched() {
	for _, file := range r.lent {
		file.Close()
	}
	if r.plan != nil {
		r.plan.Isolation.Plan.Close()
		for _, companion := range r.plan.Companions {
			companion.Close()
		}
	}
	r.private.launched()
	r.program.Close()
	if r.streams != nil {
		r.streams.Launched()
	}
}

// abort undoes a start that failed with err, and records the failure.
func (r *run) abort(ctx context.Context, err error) (*report.Report, error) {
	outcome := Outcome{}
	result := &outcome.Report
	result.Version, result.Reason = report.Version, report.StartFailed
	if lost, ok := errors.AsType[lostError](err); ok {
		defer r.settle(result)
		outcome = r.rescue(wire.Started{}, lost.error)
		err = ours(errors.Join(fmt.Errorf("%s %w%s", ProgramName(r.config.Path), outcome.Lost, r.blameInitialisers(outcome.Lost)), ctx.Err()))
		if r.link.watchdog.fired() && ctx.Err() != nil && result.Guarantees.EscapeesHeld && result.SurvivorCount == 0 {
			result.Reason, err = report.Canceled, ours(ContextErr(ctx)) // which is why it was not waited for
		}
	} else if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		result.Reason = report.Canceled
	}
	if r.link != nil {
		_ = r.link.wait() // err already says what went wrong
	}
	_ = r.removeClaims() // the failure to start is the one to tell
	result.Error = new(strings.TrimPrefix(err.Error(), "contain: "))
	if r.journal != nil {
		now := make(chan struct{})
		close(now)
		r.journal.Finish(&outcome.Outcome, now)
	}
	r.close(result)
	return result, err
}

// blameInitialisers explains a supervisor that exited before it had said anything. Its own code never does.
func (r *run) blameInitialisers(lost error) string {
	if r.config.Supervisor != "" || r.job != nil || config.Spelling != nil || !strings.Contains(lost.Error(), "it exited") {
		return ""
	}
	return "; the supervisor is this program, run again with no arguments and an empty environment, so the likely " +
		"cause is one of its packages' initialisers: move that work into main, or set Cmd.Supervisor"
}

// removeClaims does what the supervisor would have, had it lived.
func (r *run) removeClaims() (err error) {
	if r.link != nil {
		err = scratch.Disclaim(r.link.claims)
	}
	if r.place != nil {
		err = cmp.Or(err, r.place.Close())
	}
	return err
}

// close releases the rest, once the run has that result.
func (r *run) close(result *report.Report) {
	cutShort := !result.Kept && result.Reason != report.StartFailed
	if r.streams != nil {
		r.streams.Close(cutShort && result.ExitCode == nil && !result.OutputTruncated)
	}
	if r.watch != nil {
		r.watch.GiveUp()
		r.watch.Notify.Close()
	}
	r.network.Close()
	r.private.close()
	if r.wrapper != nil {
		r.wrapper.Close(cutShort && result.Reason != report.Exit)
	}
	if r.journal != nil {
		r.journal.Close()
	}
}

// ContextErr is the error of a context that is done. It matches its cause too.
func ContextErr(ctx context.Context) error {
	err, cause := ctx.Err(), context.Cause(ctx)
	if errors.Is(err, cause) {
		return err
	}
	return fmt.Errorf("%w: %w", err, cause)
}

// ours marks an error as the package's own rather than the program's.
func ours(err error) error { return fmt.Errorf("contain: %w", err) }
