package testbed

import "github.com/contain/contain/internal/sys/procfs"

// Supervisor is [Observer.Watch] for the parent of a workload's leader.
func (o *Observer) Supervisor(leader int) *Process {
	o.t.Helper()
	stat, err := procfs.ReadStat(leader)
	Check(o.t, err)
	return o.Watch("supervisor", stat.Parent)
}
