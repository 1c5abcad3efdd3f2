package pgroup

import (
	"github.com/contain/contain/internal/sys/proc"
	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/report"
)

// addDetails adds what only Linux tells about the members of a process group.
func addDetails(members []report.Process) {
	var listeners procfs.Listeners
	for i := range members {
		p := &members[i]
		if s, err := procfs.ReadStat(p.PID); err == nil {
			p.CPU, p.WaitChannel, p.Ports = &report.Duration{Duration: s.CPU}, procfs.WaitChannel(p.PID), listeners.Ports(p.PID)
			p.Memory = new(uint64(s.Resident))
		}
	}
}

// memoryOf adds up resident sizes, which count a shared page more than once.
func memoryOf(members []proc.Info) *uint64 {
	var total uint64
	for _, member := range members {
		s, _ := procfs.ReadStat(member.PID)
		total += uint64(s.Resident)
	}
	return &total
}
