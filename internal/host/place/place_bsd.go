//go:build unix && !linux

package place

import (
	"context"
	"errors"
	"fmt"
	"runtime"

	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

const onlyBackend = report.Pgroup

// A Place is where one workload lives. A process group needs nothing made for it.
type Place struct {
	Site                       wire.Site
	MovedSupervisor, MovedHost bool // never
}

// Prepare makes a place.
func Prepare(_ context.Context, backend report.Backend, _ Request) (*Place, error) {
	return &Place{Site: wire.Site{Backend: backend, Mark: uniqueID()}}, nil
}

func checkLimits(request *Request) error {
	if request.Resources != nil || request.Metered {
		return fmt.Errorf("%s has no way to limit a whole process tree: %w", runtime.GOOS, errors.ErrUnsupported)
	}
	return nil
}

// Close does nothing.
func (*Place) Close() error { return nil }

// Release does nothing.
func (*Place) Release() {}
