//go:build unix && !linux

package pgroup

import (
	"github.com/contain/contain/internal/sys/proc"
	"github.com/contain/contain/report"
)

// addDetails adds only memory: ports and wait channels are read only on Linux.
func addDetails(members []report.Process) {
	for i := range members {
		if p, err := proc.Find(members[i].PID); err == nil {
			if memory := p.Usage().Memory; memory > 0 {
				members[i].Memory = &memory
			}
		}
	}
}

func memoryOf([]proc.Info) *uint64 { return nil }
