//go:build unix && !linux

package placement

import (
	"context"
	"errors"
	"fmt"

	"github.com/contain/contain/internal/lease"
	"github.com/contain/contain/report"
)

// Backends lists the back ends to try, in order.
func Backends(request Request) ([]report.Backend, error) {
	switch {
	case request.Backend != "" && request.Backend != report.Pgroup:
		return nil, fmt.Errorf("this system has no %s back end, only pgroup: %w", request.Backend, errors.ErrUnsupported)
	case request.Parent != "":
		return nil, fmt.Errorf("a cgroup parent needs Linux: %w", errors.ErrUnsupported)
	}
	return []report.Backend{report.Pgroup}, nil
}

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
