package contain

import (
	"cmp"
	"fmt"
	"syscall"
	"time"

	"github.com/contain/contain/internal/sys/signals"
	"github.com/contain/contain/internal/wire"
)

// Special values of [Cmd.Grace] and [Cmd.Linger].
const (
	DefaultGrace  = 5 * time.Second
	DefaultLinger = 250 * time.Millisecond

	NoGrace  time.Duration = -1 // kill at once, with no stop signal
	NoLinger time.Duration = -1 // whatever outlives the leader is left over
)

// Leftovers is a policy for the processes that outlive a leader that exits by
// itself. Any other ending ends everything.
type Leftovers int

// The policies.
const (
	// KillLeftovers ends them, and names them in the [Result].
	KillLeftovers Leftovers = iota
	// FailLeftovers does the same, and makes it an error: see [ErrLeftovers].
	FailLeftovers
	// WaitLeftovers has the workload last until its last process exits.
	WaitLeftovers
	// KeepLeftovers has Wait return and leave them running, with no deadline.
	// The supervisor stays to clean up after them.
	KeepLeftovers
)

// A StopTarget says who gets the stop signal first.
type StopTarget int

// The targets.
const (
	// StopAll signals every process at once.
	StopAll StopTarget = iota
	// StopLeader signals the others only when the leader has exited, which lets
	// it shut them down in order. They share one grace.
	StopLeader
	// StopOthers never signals the leader, which has the grace in which to notice
	// and finish by itself. It needs [Cmd.Adopt].
	StopOthers
)

// Activity is a set of signs that a workload is not idle.
type Activity uint

// The signs.
const (
	OnOutput Activity = 1 << iota // it writes to its standard output or error
	OnCPU                         // it uses more than a hundredth of a processor
	OnIO                          // it reads or writes any file or pipe
)

func (c *Cmd) endingPolicy() (wire.Policy, error) {
	policy := wire.Policy{
		Grace:       max(0, cmp.Or(c.Grace, DefaultGrace)),
		Linger:      max(0, cmp.Or(c.Linger, DefaultLinger)),
		StopSignal:  syscall.SIGTERM,
		LeaderFirst: c.StopTarget == StopLeader,
		SpareLeader: c.StopTarget == StopOthers,
		BeforeStop:  c.BeforeStopTimeout,
	}
	if c.StopSignal != nil {
		sig, ok := c.StopSignal.(syscall.Signal)
		if !ok || sig < 1 || sig > signals.Last {
			return policy, fmt.Errorf("StopSignal %v is no signal of this system", c.StopSignal)
		}
		policy.StopSignal = sig
	}
	if c.StopTarget < StopAll || c.StopTarget > StopOthers {
		return policy, fmt.Errorf("unknown StopTarget %d", c.StopTarget)
	}
	switch c.Leftovers {
	case KillLeftovers, FailLeftovers:
		policy.Leftovers = wire.Kill
	case WaitLeftovers:
		policy.Leftovers = wire.Wait
	case KeepLeftovers:
		policy.Leftovers = wire.Keep
	default:
		return policy, fmt.Errorf("unknown Leftovers policy %d", c.Leftovers)
	}
	return policy, nil
}

func (c *Cmd) idlePolicy() (wire.Idle, error) {
	on := cmp.Or(c.IdleOn, OnOutput)
	switch {
	case on&^(OnOutput|OnCPU|OnIO) != 0:
		return wire.Idle{}, fmt.Errorf("unknown IdleOn %#x", on)
	case c.IdleTimeout == 0:
		return wire.Idle{}, nil
	}
	return wire.Idle{Timeout: c.IdleTimeout, Output: on&OnOutput != 0, CPU: on&OnCPU != 0, IO: on&OnIO != 0}, nil
}
