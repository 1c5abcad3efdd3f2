package contain

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/contain/contain/internal/placement"
	"github.com/contain/contain/report"
)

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
	r := newRun(c)
	err := r.begin()
	closeAll(c.childEnds)
	for _, f := range r.afterLaunch {
		f()
	}
	if err != nil {
		err = r.abort(err)
		closeAll(c.pipes)
		c.Result = r.result
		return err
	}

	c.Process = &Process{Pid: r.leader.PID, run: r}
	for _, f := range r.whenStarted {
		f()
	}
	go r.monitor()
	for _, f := range r.beforeReady {
		if err := f(); err != nil {
			_ = c.Wait() // err is the better account, and Result has the rest
			return err
		}
	}
	return nil
}

// begin plans the workload and launches it. The supervisor is started early,
// because it takes longer to come up than all the rest.
func (r *run) begin() error {
	if err := r.openJournal(); err != nil {
		return ours(err)
	}
	if err := r.planCommand(); err != nil {
		return err
	}
	for _, step := range []func() error{
		r.planEnding,
		r.planLimits,
		r.planAttributes,
		r.planLineage,
		r.hireSupervisor,
		r.planTempDir,
		r.planProgram,
		r.planSandbox,
		r.planService,
		r.planName,
		r.planReadiness,
		r.planStreams,
		r.planLog,
		r.catchSignals,
	} {
		if err := step(); err != nil {
			return ours(err)
		}
	}
	return r.launch()
}

// ours marks an error as the package's own rather than the program's.
func ours(err error) error { return fmt.Errorf("contain: %w", err) }

// planCommand checks what os/exec does, in its order.
func (r *run) planCommand() error {
	c := r.cmd
	switch {
	case c.Path == "" && c.Err == nil:
		return errNoCommand
	case c.Err != nil:
		return c.Err
	case c.Cancel != nil && c.ctx == nil:
		return errNoContext
	case r.context().Err() != nil:
		return r.contextErr()
	case slices.ContainsFunc(c.Env, func(entry string) bool { return strings.ContainsRune(entry, 0) }):
		return errors.New("exec: environment variable contains NUL")
	}
	if c.Dir != "" {
		if _, err := os.Stat(c.Dir); err != nil {
			return &fs.PathError{Op: "chdir", Path: c.Dir, Err: errors.Unwrap(err)}
		}
	}
	r.start.Path, r.start.Args, r.start.Env, r.start.Dir = c.Path, c.argv(), c.Environ(), c.Dir
	r.placement = placement.Request{Backend: c.Backend, Parent: c.CgroupParent, MayMoveHost: c.Wrapper}
	return nil
}

// setenv sets a variable in the workload's environment.
func (r *run) setenv(name, value string) {
	r.unsetenv(name)
	r.start.Env = append(r.start.Env, name+"="+value)
}

func (r *run) unsetenv(name string) {
	r.start.Env = slices.DeleteFunc(r.start.Env, func(entry string) bool {
		key, _, _ := strings.Cut(entry, "=")
		return key == name || (runtime.GOOS == "windows" && strings.EqualFold(key, name))
	})
}

// abort undoes a start that failed with err, and records the failure.
func (r *run) abort(err error) error {
	r.ended()
	r.streams.discard()
	if r.supervisor != nil {
		_ = r.supervisor.Wait() // err already says what went wrong
	}
	r.vacate()
	if r.result == nil {
		r.result = &Result{Version: report.Version, Reason: report.StartFailed}
		if r.context().Err() != nil && errors.Is(err, r.context().Err()) {
			r.result.Reason = report.Canceled
		}
	}
	r.result.Error = new(strings.TrimPrefix(err.Error(), "contain: "))
	if r.journal != nil {
		r.unwanted()
		_ = r.journal.Finish(r.result, r.wanted.Done()) // likewise
	}
	r.cleanUp()
	return err
}
