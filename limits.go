package contain

import (
	"errors"
	"fmt"
)

func (r *run) planLimits() error {
	if r.cmd.Resources != nil || r.cmd.CPUTime != 0 {
		return fmt.Errorf("limits: %w", errors.ErrUnsupported)
	}
	return nil
}

// limitError names the limit that ended the workload, worded to follow the program's name.
func (r *run) limitError() error { return ErrOOM }
