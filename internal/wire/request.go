package wire

import (
	"os"
	"syscall"
	"time"

	"github.com/contain/contain/report"
)

// A Request is a message from the host. Exactly one field is set.
type Request struct {
	Claim *Claim
	Start *Start
	Stop  *Stop
	// Break closes one of [Start.Relayed], counted from 1, whose reader has failed.
	Break int

	// Silence is how long ago the host last relayed output. It follows AskSilence.
	Silence *time.Duration
	// Delivered follows Emptied.
	Delivered *Delivery

	// These get an [Answer].
	Ready   bool            // every condition of readiness has been met
	Signal  *syscall.Signal // for the leader
	Inspect *Inspect
	Release *Release

	// Acknowledge says that the host has the outcome.
	Acknowledge bool

	// These go to a keeper.
	Spawn    *Spawn
	Handover *Handover
}

// A Claim names something that the host is about to create. The supervisor
// removes it afterwards, so there is no moment at which the host's death leaks it.
type Claim struct {
	Cgroup  string
	TempDir string
	Link    string // to TempDir
}

// Stop asks for the ending.
type Stop struct {
	Reason report.Reason
	Manner Manner
	Signal syscall.Signal // in place of the policy's, for a graceful [report.Canceled]
}

// Manner is how far a [Stop] goes.
type Manner int

// The manners.
const (
	Graceful Manner = iota
	Forced          // no grace
	Noted           // only record the cause, and answer: the host has its own way of stopping the leader
)

// Inspect asks about a running workload. Its [Answer] has the Members or else the Activity.
type Inspect struct {
	Members bool
}

// Release asks the supervisor to carry on alone.
type Release struct {
	Keeper   *Keeper // nil where none is needed
	Outputs  []Output
	Delivery Delivery // so far
}

// Close releases the files of a request that is not carried out.
func (r *Release) Close() {
	if r == nil {
		return
	}
	if r.Keeper != nil {
		r.Keeper.Conn.Close()
	}
	for _, output := range r.Outputs {
		output.Source.Close()
		output.Destination.Close()
	}
}

// A Delivery is what only the host can know of how a workload went.
type Delivery struct {
	Truncated bool     // a stalled reader was abandoned
	Stream    *Failure // of a relay
	Unclean   *Failure // to undo what the host did for the workload
}

// An Output is a relay for the supervisor to take over.
type Output struct {
	Source      *os.File
	Destination *os.File // nil discards
}
