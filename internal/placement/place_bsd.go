//go:build unix && !linux

package placement

import (
	"context"

	"github.com/contain/contain/internal/lease"
	"github.com/contain/contain/report"
)

const onlyBackend = report.Pgroup

// A Place is where one workload lives. A process group needs nothing made for it.
type Place struct {
	Site            lease.Site
	MovedSupervisor bool // never
}

// Prepare makes a place.
func Prepare(_ context.Context, backend report.Backend, _ Request) (*Place, error) {
	return &Place{Site: lease.Site{Backend: backend, Mark: uniqueID()}}, nil
}

// Close does nothing.
func (*Place) Close() error { return nil }

// Release does nothing.
func (*Place) Release() {}
