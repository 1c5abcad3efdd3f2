package contain

import (
	"errors"
	"fmt"
)

// A Sandbox confines a workload.
type Sandbox struct{}

func (r *run) planSandbox() error {
	if r.cmd.Sandbox != nil || r.cmd.PIDNamespace {
		return fmt.Errorf("sandbox: %w", errors.ErrUnsupported)
	}
	return nil
}
