package backend

import (
	"github.com/contain/contain/internal/sys/procfs"
)

// Readings completes the readings of members, whose leader has that Birth.
func Readings(members []procfs.Stat, leader uint64, more Measures) []Reading {
	readings := make([]Reading, len(members))
	for i, s := range members {
		readings[i] = Reading{PID: s.PID, Parent: s.Parent, Birth: s.Start, Name: s.Name, Threads: s.Threads, Born: s.After(leader), CPU: s.CPU}
		if more&IO != 0 {
			readings[i].Read, readings[i].Written = procfs.ReadAndWritten(s.PID)
		}
	}
	if more&(Memory|ExactMemory) != 0 {
		weigh(members, readings, more&ExactMemory != 0)
	}
	return readings
}

// weigh divides shared pages among those who have them. That takes a walk of a
// process's page tables, so it is done only where pages may be shared: in shared
// memory, and between a process and the children that it has forked without an exec.
func weigh(members []procfs.Stat, readings []Reading, exact bool) {
	forked := map[int]bool{}
	for _, s := range members {
		if !s.Execed {
			forked[s.PID], forked[s.Parent] = true, true
		}
	}
	footprints := map[int]procfs.Footprint{}
	for i, s := range members {
		f := procfs.ReadFootprint(s.PID)
		parent, hasParent := footprints[s.Parent]
		footprints[s.PID] = f
		switch {
		case !s.Execed && hasParent && procfs.SameMemory(s.PID, s.Parent, f == parent): // between vfork and exec
		case exact || forked[s.PID] || f.Shared > 0:
			share, ok := procfs.ProportionalMemory(s.PID, f)
			if readings[i].Memory = share; !ok { // it is not dumpable, or has gone
				f = procfs.ReadFootprint(s.PID)
				readings[i].Memory = f.Total()
			}
		default:
			readings[i].Memory = f.Total()
		}
	}
}
