package contain

import (
	"cmp"
	"errors"
	"os"
	"syscall"
	"time"

	"github.com/contain/contain/internal/lease"
	"github.com/contain/contain/report"
)

// A Process is a running workload. Its methods may be called concurrently, and
// return [os.ErrProcessDone] when there is nothing left for them to act on.
type Process struct {
	Pid int // the leader's

	run *run
}

// Signal sends a signal to the leader alone.
func (p *Process) Signal(sig os.Signal) error {
	number, ok := sig.(syscall.Signal)
	if !ok {
		return errors.New("os: unsupported signal type")
	}
	_, err := p.run.ask(lease.Request{Signal: &number})
	if errors.Is(err, syscall.ESRCH) {
		return os.ErrProcessDone
	}
	return err
}

// Stop begins the ending of the whole workload: the stop signal, the grace, the
// kill. It does not wait. Calling it again a second or more later skips the rest of the grace.
func (p *Process) Stop() error { return p.run.stop(lease.Stop{Reason: report.Canceled}) }

// Kill kills the whole workload, with no grace. It does not wait.
func (p *Process) Kill() error {
	return p.run.stop(lease.Stop{Reason: report.Canceled, Manner: lease.Forced})
}

// Wait waits for the whole workload, and returns how the leader ended. Most
// callers want [Cmd.Wait].
func (p *Process) Wait() (*ProcessState, error) {
	// Not for done, which waits for Cancel, from which this may be called.
	if <-p.run.settled; p.run.state == nil {
		return nil, cmp.Or(p.run.loss, errUnseen)
	}
	return p.run.state, nil
}

// Release leaves the workload to its supervisor, so that it outlives the calling
// process. Its timeouts, limits and other leases still hold, and its report and
// events are still written. From then on the context has no effect, and output
// to a writer that is no file is discarded.
//
// Wait is no longer needed. It returns at once, with Kept set in the [Result].
func (p *Process) Release() error {
	err := p.run.release()
	if err == nil || errors.Is(err, os.ErrProcessDone) {
		<-p.run.done
		return nil
	}
	return err
}

var errUnseen = errors.New("contain: the leader was released, or could not be killed")

// A ProcessState says how a leader ended. It has the methods of [os.ProcessState].
type ProcessState struct {
	pid  int
	exit *lease.Exit // nil if the end was not seen
}

// Pid returns the leader's process ID.
func (p *ProcessState) Pid() int { return p.pid }

// Exited reports whether the leader exited, rather than died of a signal.
func (p *ProcessState) Exited() bool { return p.exit != nil && p.exit.Status.Exited() }

// ExitCode returns the leader's exit status, or -1 if it did not exit.
func (p *ProcessState) ExitCode() int {
	if p == nil || !p.Exited() {
		return -1
	}
	return p.exit.Status.ExitStatus()
}

// Success reports whether the leader exited with status 0.
func (p *ProcessState) Success() bool { return p.ExitCode() == 0 }

// String returns a text such as "exit status 1" or "signal: killed".
func (p *ProcessState) String() string {
	switch {
	case p == nil:
		return "<nil>"
	case p.exit == nil:
		return "unknown status"
	}
	return describeStatus(p.exit.Status)
}

// Sys returns a [syscall.WaitStatus], or nil if the leader's end was not seen.
func (p *ProcessState) Sys() any {
	if p.exit == nil {
		return nil
	}
	return p.exit.Status
}

// SysUsage returns the [*syscall.Rusage] of the leader and of the children that
// it waited for. [Result] has the usage of the whole workload.
func (p *ProcessState) SysUsage() any { return p.usage() }

// UserTime returns the user CPU time in SysUsage.
func (p *ProcessState) UserTime() time.Duration { return userTime(p.usage()) }

// SystemTime returns the system CPU time in SysUsage.
func (p *ProcessState) SystemTime() time.Duration { return systemTime(p.usage()) }

func (p *ProcessState) usage() *syscall.Rusage {
	if p.exit == nil {
		return &syscall.Rusage{}
	}
	return &p.exit.Usage
}
