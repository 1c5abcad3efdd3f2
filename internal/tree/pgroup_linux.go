package tree

import (
	"github.com/contain/contain/internal/procfs"
	"github.com/contain/contain/report"
)

// addDetails adds what only Linux tells about the members of a process group.
func addDetails(members []report.Process) {
	var listeners procfs.Listeners
	for i := range members {
		p := &members[i]
		if s, err := procfs.ReadStat(p.PID); err == nil {
			p.CPU, p.WaitChannel, p.Ports = &report.Duration{Duration: s.CPU}, procfs.WaitChannel(p.PID), listeners.Ports(p.PID)
		}
	}
}
