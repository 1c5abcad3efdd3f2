//go:build unix && !linux

package pgroup

import (
	"github.com/contain/contain/internal/sys/proc"
	"github.com/contain/contain/report"
)

// addDetails has nothing to add: ports and wait channels are read only on Linux.
func addDetails([]report.Process) {}

func memoryOf([]proc.Info) *uint64 { return nil }
