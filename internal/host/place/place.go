// Package place is the host's choice of a back end, and its making of the
// place in which a workload will live.
package place

import (
	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// A Request says what a workload needs of its place.
type Request struct {
	Backend   report.Backend // empty takes the first that works
	Parent    string         // the cgroup to use in place of the host's own
	Resources *specs.LinuxResources

	Adopts bool    // its leader is already running
	JobV1  wire.V1 // of the job that it is a command in
	JobPID int     // of that job's supervisor

	Metered bool // the supervisor reads its counters to limit it
	Sampled bool // or to tell whether it is idle

	OutlivesLogin bool // it is meant to go on after a logout

	SupervisorPID int
	KeeperPID     int  // or 0
	Pooled        bool // the supervisor should stay fit for another workload
	MayMoveHost   bool

	// Claim tells the supervisor of a cgroup before it is made.
	Claim func(cgroup string)
	// Spare is used if it suits. It remains the caller's to close.
	Spare *Spare
}
