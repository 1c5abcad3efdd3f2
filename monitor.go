package contain

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/contain/contain/internal/idle"
	"github.com/contain/contain/internal/lease"
	"github.com/contain/contain/internal/relay"
	"github.com/contain/contain/internal/scratch"
	"github.com/contain/contain/report"
)

// monitor follows a workload from its start until everything is cleaned up,
// whether or not anyone calls Wait.
func (r *run) monitor() {
	defer r.cleanUp()
	cancellation := r.watchContext()
	r.watchDeadline()
	r.watchIdle()

	outcome, err := r.listen()
	r.ended()
	r.asking.Lock() // after this, nothing more is sent
	r.watchdog.disarm()
	r.asking.Unlock()
	r.handover.Lock() // a release that came too late puts the relays back
	defer r.handover.Unlock()

	if err != nil {
		r.result = r.rescue(err)
	} else {
		r.accept(outcome)
	}
	if reason := r.result.Reason; reason != report.Exit && reason != report.Signal {
		r.unwanted()
	}
	if r.streamErr = r.deliverOutput(); !r.result.OutputTruncated && !relay.BrokenPipe(r.streamErr) {
		r.record(r.streamErr)
	}
	close(r.settled)
	r.cancelErr = cancellation()
	for _, amend := range r.amendments {
		amend(r.result)
	}
	if !r.released {
		r.journalErr = r.journal.Finish(r.result, r.wanted.Done())
		r.record(r.journalErr)
	}
	switch {
	case err != nil:
		r.vacate()
	case r.result.Kept:
		r.place.Release()
		go r.supervisor.Wait() //nolint:errcheck // it is still our child, but no longer our business
	default:
		r.dismissSupervisor(outcome)
	}
}

// record puts a failure of contain's own into the result, unless that has one.
func (r *run) record(err error) {
	if err != nil && r.result.Error == nil {
		r.result.Error = new(err.Error())
	}
}

// listen returns the outcome, once the workload has finished or been released.
func (r *run) listen() (*lease.Outcome, error) {
	var kept *lease.Outcome
	for {
		notice, err := r.receive()
		switch {
		case err != nil:
			return nil, err
		case notice.Finished != nil:
			return notice.Finished, nil
		case notice.Keeping != nil:
			kept = notice.Keeping
			go r.release() //nolint:errcheck // if it fails, the workload is ending and Finished follows
		case notice.Suspended != 0 && r.suspended != nil:
			r.suspended(notice.Suspended)
		case notice.Answer != nil && r.answered(notice.Answer):
			if r.released = kept == nil; r.released {
				kept = &lease.Outcome{Report: Result{Version: report.Version, Backend: r.place.Site.Backend, Kept: true}}
			}
			return kept, nil
		}
	}
}

func (r *run) accept(outcome *lease.Outcome) {
	r.result = &outcome.Report
	if outcome.Leader != nil {
		r.state = &ProcessState{pid: r.leader.PID, exit: outcome.Leader}
	}
	if r.result.Error != nil {
		r.failure = errors.New(*r.result.Error)
	}
}

func (r *run) dismissSupervisor(outcome *lease.Outcome) {
	if outcome.Waiting {
		_ = r.supervisor.Send(lease.Request{Acknowledge: true}) // its work is done, dead or alive
	}
	if !outcome.Reusable || r.place.MovedSupervisor || !r.cmd.Pool.put(r.supervisor) {
		_ = r.supervisor.Wait() // likewise
	}
	r.vacate()
}

// vacate removes what the supervisor would have, had it lived.
func (r *run) vacate() {
	var err error
	if r.place != nil {
		err = r.place.Close()
	}
	if r.tempDir != "" {
		err = errors.Join(err, scratch.Remove(r.tempDir))
	}
	if r.failure == nil && r.result != nil && r.result.SurvivorCount == 0 {
		r.failure = err
		r.record(err)
	}
}

// watchContext acts on the context as os/exec does. The function that it returns
// ends the watch, and gives the error for a workload that was cancelled.
func (r *run) watchContext() (finish func() error) {
	c := r.cmd
	if c.ctx == nil || c.ctx.Done() == nil {
		return func() error { return nil }
	}
	result := make(chan error, 1)
	stop := context.AfterFunc(c.ctx, func() { result <- r.cancel() })
	return func() error {
		if stop() {
			return nil
		}
		return <-result
	}
}

func (r *run) cancel() error {
	c := r.cmd
	if c.WaitDelay > 0 {
		go func() {
			select {
			case <-time.After(c.WaitDelay):
				_ = c.Process.Kill() // it may have just ended
			case <-r.done:
			}
		}()
	}
	if c.Cancel == nil {
		return nil
	}
	r.unwanted()
	// The cause must be on record before Cancel can make the leader exit.
	stuck := time.AfterFunc(launchPatience, func() { r.watchdog.fire(r.supervisor) })
	_, err := r.ask(lease.Request{Stop: &lease.Stop{Reason: report.Canceled, Manner: lease.Noted}})
	if stuck.Stop(); err != nil {
		return r.contextErr() // too late for the workload, though perhaps not for its output
	}
	switch err := c.Cancel(); {
	case err == nil || (errors.Is(err, os.ErrProcessDone) && r.overtaken.Load()):
		return r.contextErr()
	case errors.Is(err, os.ErrProcessDone):
		return nil
	default:
		return fmt.Errorf("exec: canceling Cmd: %w", err)
	}
}

// contextErr is the error of a context that is done. It matches its cause too.
func (r *run) contextErr() error {
	err, cause := r.context().Err(), context.Cause(r.context())
	if errors.Is(err, cause) {
		return err
	}
	return fmt.Errorf("%w: %w", err, cause)
}

// watchDeadline backs up the supervisor, which enforces the timeout.
func (r *run) watchDeadline() {
	if r.cmd.Timeout == 0 {
		return
	}
	timer := time.AfterFunc(r.cmd.Timeout, func() {
		r.overdue.Store(true)
		_ = r.stop(lease.Stop{Reason: report.Timeout}) // only the output may be left
	})
	r.cleanups = append(r.cleanups, func() { timer.Stop() })
}

func (r *run) watchIdle() {
	if r.idle.Timeout == 0 {
		return
	}
	sample := func() idle.Sample {
		if answer, err := r.ask(lease.Request{Inspect: &lease.Inspect{}}); err == nil {
			return answer.Activity
		}
		return idle.Sample{}
	}
	go func() {
		if r.idle.Wait(r.alive, &r.streams.activity, sample) && r.alive.Err() == nil {
			_ = r.stop(lease.Stop{Reason: report.Idle}) // it may have just ended
		}
	}()
}
