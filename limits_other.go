//go:build !linux && !windows

package contain

import (
	"errors"
	"fmt"
	"runtime"
)

func (r *run) planSystemLimits() error {
	if r.cmd.Resources != nil || r.cmd.CPUTime != 0 {
		return fmt.Errorf("%s has no way to limit a whole process tree: %w", runtime.GOOS, errors.ErrUnsupported)
	}
	return nil
}
