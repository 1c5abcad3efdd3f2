package contain

import (
	"time"

	"github.com/contain/contain/internal/config"
)

// Special values of [Cmd.Grace] and [Cmd.Linger].
const (
	DefaultGrace  = config.DefaultGrace  // 5 s
	DefaultLinger = config.DefaultLinger // 250 ms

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

// CI says how the job of a CI runner ends. [Result]'s Tree then says what was running
// after a cancellation or a lost lease too, as it does after a timeout.
type CI struct {
	// WrapUp, if not zero, has a limit end every process but the leader, which is taken
	// to be the runner's own. The leader has that long to run its last steps and report.
	WrapUp time.Duration
}

// Activity is a set of signs that a workload is not idle.
type Activity uint

// The signs.
const (
	OnOutput Activity = 1 << iota // it writes to its standard output or error
	OnCPU                         // it uses more than a hundredth of a processor
	OnIO                          // it reads or writes any file or pipe
)
