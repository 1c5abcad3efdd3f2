package contain

import (
	"errors"
	"fmt"
)

// Readiness says when a workload is ready for use.
type Readiness struct{}

func (r *run) planReadiness() error {
	if r.cmd.Ready != nil {
		return fmt.Errorf("readiness: %w", errors.ErrUnsupported)
	}
	return nil
}
