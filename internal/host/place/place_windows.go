package place

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
	"github.com/contain/contain/windows"
)

const onlyBackend = report.Job

// A Place is where one workload lives. Host and supervisor each hold its job, so
// either can end it, and the system does when both have gone.
type Place struct {
	Site                       wire.Site
	MovedSupervisor, MovedHost bool // never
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
	return &Place{Site: wire.Site{Backend: backend, Job: os.NewFile(uintptr(job), "job")}}, nil
}

func checkLimits(request *Request) error {
	limits, err := JobLimits(request.Resources)
	if err != nil {
		return fmt.Errorf("resources: %w", err)
	}
	if limits == (windows.Limits{}) {
		request.Resources = nil
	}
	if !request.Metered && !request.Sampled {
		return nil
	}
	// On a system whose jobs keep no accounts, these would never fire, or always.
	probe, err := windows.NewJob()
	if err != nil {
		return err
	}
	defer probe.Close()
	if _, err := probe.Usage(); err != nil {
		return fmt.Errorf("watch CPU time or I/O: %w", err)
	}
	return nil
}

// Close lets go of the job, which goes with its last handle.
func (p *Place) Close() error {
	p.Release()
	return nil
}

// Release leaves the place to the supervisor.
func (p *Place) Release() { p.Site.Job.Close() }
