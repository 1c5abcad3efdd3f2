package backend

import (
	"math"
	"syscall"
	"time"

	"github.com/contain/contain/internal/wire"
)

// A Reading is one living process at one moment.
type Reading struct {
	PID, Parent int
	// InnerPID and InnerParent, unless they are 0, are what a report gives in place of those.
	InnerPID, InnerParent int

	Birth   uint64 // in the system's own unit
	Name    string
	Threads int           // 0 if unknown
	Born    time.Duration // after the leader; 0 if unknown
	CPU     time.Duration // its own

	// Memory is its share of what cannot be dropped and read again. It is read only on request.
	Memory uint64
	// Read and Written count bytes, with those of the children that it has waited for.
	Read, Written uint64
}

// A Surveyor is a [Tree] that can read each of its processes cheaply.
type Surveyor interface {
	// Survey is Sample, and also returns the processes, parents first.
	Survey(more Measures) (wire.Sample, []Reading)
}

// Survey is [Surveyor.Survey] for any tree.
func Survey(t Tree, more Measures) (wire.Sample, []Reading) {
	if s, ok := t.(Surveyor); ok {
		return s.Survey(more)
	}
	members, _ := t.Members(math.MaxInt)
	readings := make([]Reading, len(members))
	for i, p := range members {
		if readings[i] = (Reading{PID: p.PID, Parent: p.Parent, Name: p.Name}); p.CPU != nil {
			readings[i].CPU = p.CPU.Duration
		}
		if p.Memory != nil {
			readings[i].Memory = *p.Memory
		}
	}
	return t.Sample(more), readings
}

// A Reaper is a [Tree] that reaps every child of this process.
type Reaper interface {
	// Exempt keeps what a child uses out of the workload's usage. It is still ended with the workload.
	Exempt(pid int)
	// SpawnBeside starts a child that has the workload's localhost and /tmp, but not its cgroup or sandbox.
	SpawnBeside(path string, argv []string, attr *syscall.ProcAttr) (pid int, err error)
}
