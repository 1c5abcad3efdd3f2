//go:build unix && !linux

package tree

import (
	"syscall"

	"github.com/contain/contain/internal/lease"
	"github.com/contain/contain/internal/proc"
	"github.com/contain/contain/report"
)

// Start launches the leader. Its error is a [lease.Failure] where the stage is known.
func Start(start *lease.Start, attr *syscall.ProcAttr) (Tree, error) {
	return startProcessGroup(start, attr)
}

// Rescue is the host's ending of a tree whose supervisor has died and been
// reaped. The leader may be unknown.
func Rescue(site lease.Site, leader lease.Started, _ *Adopter) Remains {
	return rescueProcessGroup(site, leader)
}

// Suspended reports whether the leader is stopped by a signal.
func Suspended(leader lease.Started) bool {
	now, there := proc.ID{PID: leader.PID, Birth: leader.Birth}.Refresh()
	return there && now.State == proc.Stopped
}

// Disclaim has nothing to remove: a process group ends with its last member.
func Disclaim(lease.Claim) error { return nil }

// addDetails has nothing to add: ports and wait channels are read only on Linux.
func addDetails([]report.Process) {}

// An Adopter is a host that inherits orphans, which here go to init.
type Adopter struct{}

// Adopt returns nil.
func Adopt() *Adopter { return nil }

// Tend does nothing.
func (*Adopter) Tend(int) {}

// Close does nothing.
func (*Adopter) Close() {}
