package native

import (
	"syscall"

	"github.com/contain/contain/cgroup"
	"github.com/contain/contain/internal/backend"
	"github.com/contain/contain/internal/backend/linux"
	"github.com/contain/contain/internal/backend/pgroup"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// Start launches the leader. Its error is a [wire.Failure] where the stage is known.
func Start(start *wire.Start, attr *syscall.ProcAttr) (backend.Tree, error) {
	// A pooled supervisor may have served the other kind before.
	if err := linux.AdoptOrphans(start.Site.Backend != report.Pgroup); err != nil {
		return nil, err
	}
	if start.Site.Backend == report.Pgroup {
		return pgroup.Start(start, attr)
	}
	return linux.Start(start, attr)
}

// An Adopter is a host that inherits the workload if its supervisor dies.
type Adopter = linux.Adopter

// Adopt makes this process an adopter, or returns nil.
func Adopt() *Adopter { return linux.Adopt() }

// Remains finds a workload whose supervisor has died and been reaped, and reports
// whether it is sure to find all of it. The leader may be unknown, and the adopter
// nil. inSession says that the workload began in the caller's session.
func Remains(site wire.Site, leader wire.Started, adopter *Adopter, inSession bool) (_ backend.Remains, complete bool) {
	if site.Backend == report.Pgroup || (site.Cgroup == "" && adopter == nil) {
		return pgroup.Remains(site.Mark, leader, inSession), false
	}
	return linux.Remains(cgroup.Group(site.Cgroup), leader, adopter), true
}

// RemoveCgroup removes one that a host claimed for a workload that has ended or never began.
func RemoveCgroup(dir string) error { return cgroup.Group(dir).Remove() }
