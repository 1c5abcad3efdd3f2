package lease

import (
	"os"

	"github.com/contain/contain/internal/idle"
)

// Naming is how a workload is found by others than its host.
type Naming struct {
	StateDir string
	Name, ID string // of its entry in the registry; empty if it is to have none
	IfKept   bool   // it is registered only if its leftovers are kept

	FailLeftovers bool
	Starting      bool // until the host says that it is ready

	Log *Log
	// Notify is the socket on which the host reads sd_notify messages. A
	// workload may go on sending them after the host has gone.
	Notify *os.File
}

// Log has the supervisor keep the workload's output.
type Log struct {
	Limit   int64
	Sources []*os.File
	Idle    idle.Policy
	Copy    *os.File // a pipe that gets the output too, until its reader leaves
}
