package native

import (
	"syscall"

	"github.com/contain/contain/internal/backend"
	"github.com/contain/contain/internal/backend/job"
	"github.com/contain/contain/internal/wire"
)

// Start launches the leader. Its error is a [wire.Failure] where the stage is known.
func Start(start *wire.Start, attr *syscall.ProcAttr) (backend.Tree, error) {
	return job.Start(start, attr)
}

// Remains finds a workload whose supervisor has died, through the host's handle to its job.
func Remains(site wire.Site, leader wire.Started, _ *Adopter, _ bool) (_ backend.Remains, complete bool) {
	return job.Remains(site.Job, leader), true
}
