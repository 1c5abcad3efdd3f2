package contain

import (
	"cmp"
	"errors"
	"os"
	"syscall"
	"time"

	"github.com/contain/contain/internal/host"
	"github.com/contain/contain/internal/wire"
)

// A Process is a running workload. Its methods may be called concurrently, and
// return [os.ErrProcessDone] when there is nothing left for them to act on.
type Process struct {
	Pid int // the leader's

	session *host.Session
}

// Signal sends a signal to the leader alone.
func (p *Process) Signal(sig os.Signal) error {
	number, ok := sig.(syscall.Signal)
	if !ok {
		return errors.New("os: unsupported signal type")
	}
	return p.session.Signal(number)
}

// Stop begins the ending of the whole workload: the stop signal, the grace, the
// kill. It does not wait. Calling it again a second or more later skips the rest of the grace.
func (p *Process) Stop() error { return p.session.Stop(0) }

// Kill kills the whole workload, with no grace. It does not wait.
func (p *Process) Kill() error { return p.session.Kill() }

// Wait waits for the whole workload, and returns how the leader ended. Most
// callers want [Cmd.Wait].
func (p *Process) Wait() (*ProcessState, error) {
	outcome := p.session.Wait()
	if outcome.Leader == nil {
		return nil, cmp.Or(outcome.Lost, errUnseen)
	}
	return &ProcessState{pid: p.Pid, exit: outcome.Leader}, nil
}

// Release leaves the workload to its supervisor, so that it outlives the calling
// process. Its timeouts, limits and other leases still hold, and its report and
// events are still written. From then on the context has no effect, and output
// to a writer that is no file is discarded.
//
// Wait is no longer needed. It returns at once, with Kept set in the [Result].
func (p *Process) Release() error {
	err := p.session.Release()
	if err == nil || errors.Is(err, os.ErrProcessDone) {
		p.session.Wait()
		return nil
	}
	return err
}

var errUnseen = errors.New("contain: the leader was released, or could not be killed")

// A ProcessState says how a leader ended. It has the methods of [os.ProcessState].
type ProcessState struct {
	pid  int
	exit *wire.Exit // nil if the end was not seen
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
	return p.exit.String()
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
func (p *ProcessState) SysUsage() any { return &p.seen().Usage }

// UserTime returns the user CPU time in SysUsage.
func (p *ProcessState) UserTime() time.Duration {
	user, _ := p.seen().Times()
	return user
}

// SystemTime returns the system CPU time in SysUsage.
func (p *ProcessState) SystemTime() time.Duration {
	_, system := p.seen().Times()
	return system
}

func (p *ProcessState) seen() *wire.Exit { return cmp.Or(p.exit, &wire.Exit{}) }
