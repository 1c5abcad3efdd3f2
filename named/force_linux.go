package named

import (
	"slices"
	"syscall"

	"github.com/contain/contain/cgroup"
	"github.com/contain/contain/internal/backend/linux"
	"github.com/contain/contain/internal/state/registry"
	"github.com/contain/contain/internal/sys/proc"
	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/pidfd"
)

// stopBySignal asks a supervisor that has no socket to stop its workload. Only one that has been released obeys.
func stopBySignal(entry registry.Entry) (asked bool) {
	supervisor, found := supervisorOf(entry)
	return found && linux.StandsAlone(procfs.Look(supervisor.PID, 0)) && supervisor.Signal(syscall.SIGTERM) == nil
}

// killBeneath kills a workload's cgroup and its supervisor's children, whose own
// children are the supervisor's by the next round. It reads nothing of theirs, so
// those that /proc hides are reached too. Whoever is missed keeps the entry live.
func killBeneath(supervisor proc.ID, entry registry.Entry, record registry.Record) {
	const batch = 256 // of descriptors
	if record.Cgroup != "" {
		if group, err := cgroup.Open(record.Cgroup); err == nil {
			_ = group.Kill()
		}
	}
	for pids := range slices.Chunk(procfs.Children(supervisor.PID), batch) {
		held := map[int]*pidfd.Process{}
		for _, pid := range pids {
			if child, err := pidfd.Open(pid); err == nil {
				held[pid] = child
			}
		}
		// A pooled supervisor frees the name before it has children of another workload.
		children, ours := procfs.Children(supervisor.PID), supervisor.Alive() && entry.Live()
		for pid, child := range held {
			if ours && slices.Contains(children, pid) {
				_ = child.Signal(syscall.SIGKILL)
			}
			child.Close()
		}
	}
}
