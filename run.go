package contain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/contain/contain/internal/host"
	"github.com/contain/contain/report"
)

// Run starts the workload and waits for it.
func (c *Cmd) Run() error {
	if err := c.Start(); err != nil {
		return err
	}
	return c.Wait()
}

// Start starts the workload and does not wait for it. If it succeeds, Wait must
// be called. If it fails, nothing is left running and Result says why.
//
// An error in finding or executing the program is the one that [exec.Cmd.Start]
// would return.
func (c *Cmd) Start() error {
	if c.started {
		return errStarted
	}
	c.started = true
	session, failed, err := c.launch()
	closeAll(c.childEnds)
	if err != nil {
		closeAll(c.pipes)
		c.Result = failed
		return err
	}
	c.Process = &Process{Pid: session.Leader().PID, session: session}
	if c.context().Done() != nil {
		c.canceled = make(chan error, 1)
		go func() { c.canceled <- c.watchContext(session) }()
	}
	if missing := session.AwaitReady(); missing != nil {
		return c.notReady(c.Wait(), missing)
	}
	if c.Detach {
		_ = session.Release() // refused only by a workload that is ending, which its record will tell
		if reason := session.Wait().Report.Reason; reason == report.Canceled || reason == report.SupervisorLost {
			return cmp.Or(c.Wait(), fmt.Errorf("contain: %w", context.Canceled))
		}
	}
	return nil
}

func (c *Cmd) launch() (*host.Session, *Result, error) {
	k, err := c.config()
	caller := host.Caller{Err: err}
	if c.Pool != nil {
		caller.Pool = &c.Pool.pool
	}
	if c.Detach {
		caller.Inherited = c.inheritedEnv()
	}
	if c.restart != nil {
		if err == nil {
			caller.Predecessor, err = c.replace(k)
		}
		if err != nil { // the report and the event log are still the old workload's
			return nil, &Result{Version: report.Version, Reason: report.StartFailed, Error: new(strings.TrimPrefix(err.Error(), "contain: "))}, err
		}
		defer caller.Predecessor.Close()
	}
	return host.Start(c.context(), k, caller)
}

// Wait waits until every process of the workload is dead and its output has been
// delivered, sets Result, and releases the Cmd's resources.
//
// The error is nil if the leader exited with status 0 and nothing else went
// wrong. It is an [*ExitError] if the leader failed or the workload was ended,
// and [errors.Is] then tells why. The first cause stands: a cancellation that
// follows a timeout, or the leader's exit, does not replace it.
func (c *Cmd) Wait() error {
	if c.Process == nil {
		return errNotStarted
	}
	if c.waited {
		return errWaited
	}
	c.waited = true
	outcome := c.Process.session.Wait()
	var canceled error
	if c.canceled != nil {
		canceled = <-c.canceled
	}
	closeAll(c.pipes)
	c.ProcessState, _ = c.Process.Wait()
	if c.Result = &outcome.Report; c.Result.Reason != report.Canceled {
		canceled = nil
	}
	return c.verdict(outcome, canceled)
}

// context returns the command's context, which a plain Command lacks.
func (c *Cmd) context() context.Context {
	if c.ctx == nil {
		return context.Background()
	}
	return c.ctx
}

// watchContext acts on the context as os/exec does, and returns the error for a
// workload that this has cancelled.
func (c *Cmd) watchContext(session *host.Session) error {
	select {
	case <-session.Done():
		return nil
	case <-c.ctx.Done():
	}
	if c.WaitDelay > 0 {
		go func() {
			select {
			case <-time.After(c.WaitDelay):
				_ = session.Kill() // it may have just ended
			case <-session.Done():
			}
		}()
	}
	if c.Cancel == nil {
		return nil
	}
	// The cause must be on record before Cancel can make the leader exit.
	if session.NoteCancel() != nil {
		return host.ContextErr(c.ctx)
	}
	switch err := c.Cancel(); {
	case err == nil || (errors.Is(err, os.ErrProcessDone) && session.Overtaken()):
		return host.ContextErr(c.ctx)
	case errors.Is(err, os.ErrProcessDone):
		return nil
	default:
		return fmt.Errorf("exec: canceling Cmd: %w", err)
	}
}

func closeAll(closers []io.Closer) {
	for _, closer := range closers {
		closer.Close()
	}
}
