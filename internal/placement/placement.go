// Package placement is the host's choice of a back end, and its making of the
// place in which a workload will live.
package placement

import (
	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/contain/contain/report"
)

// A Request says what a workload needs of its place.
type Request struct {
	Backend   report.Backend // empty takes the first that works
	Parent    string         // the cgroup to use in place of the host's own
	Resources *specs.LinuxResources
	Metered   bool // its CPU time is limited

	SupervisorPID int
	Pooled        bool // the supervisor should stay fit for another workload
	MayMoveHost   bool

	// Claim tells the supervisor of a cgroup before it is made.
	Claim func(cgroup string)
}
