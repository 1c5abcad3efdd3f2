//go:build unix && !linux

package native

import (
	"syscall"

	"github.com/contain/contain/internal/backend"
	"github.com/contain/contain/internal/backend/pgroup"
	"github.com/contain/contain/internal/wire"
)

// Start launches the leader. Its error is a [wire.Failure] where the stage is known.
func Start(start *wire.Start, attr *syscall.ProcAttr) (backend.Tree, error) {
	return pgroup.Start(start, attr)
}

// Remains finds what it can of a workload whose supervisor has died and been reaped.
func Remains(site wire.Site, leader wire.Started, _ *Adopter, inSession bool) (_ backend.Remains, complete bool) {
	return pgroup.Remains(site.Mark, leader, inSession), false
}
