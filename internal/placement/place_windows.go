package placement

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/contain/contain/internal/lease"
	"github.com/contain/contain/report"
	"github.com/contain/contain/windows"
)

// Backends lists the back ends to try, in order.
func Backends(request Request) ([]report.Backend, error) {
	switch {
	case request.Backend != "" && request.Backend != report.Job:
		return nil, fmt.Errorf("the %s back end is not for Windows: %w", request.Backend, errors.ErrUnsupported)
	case request.Parent != "":
		return nil, fmt.Errorf("a cgroup parent needs Linux: %w", errors.ErrUnsupported)
	}
	return []report.Backend{report.Job}, nil
}

// A Place is where one workload lives. Host and supervisor each hold its job, so
// either can end it, and the system does when both have gone.
type Place struct {
	Site lease.Site
	// MovedSupervisor says that the supervisor can serve no other workload.
	MovedSupervisor bool
}

// Prepare makes a place. If it fails, nothing is left.
func Prepare(_ context.Context, backend report.Backend, request Request) (*Place, error) {
	limits, err := JobLimits(request.Resources)
	if err != nil {
		return nil, err
	}
	job, err := windows.NewJob()
	if err != nil {
		return nil, err
	}
	if err := job.SetLimits(limits); err != nil {
		return nil, errors.Join(err, job.Close())
	}
	return &Place{Site: lease.Site{Backend: backend, Job: os.NewFile(uintptr(job), "job")}}, nil
}

// Close lets go of the job, which goes with its last handle.
func (p *Place) Close() error {
	p.Release()
	return nil
}

// Release leaves the place to the supervisor.
func (p *Place) Release() { p.Site.Job.Close() }
