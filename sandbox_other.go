//go:build !linux

package contain

import (
	"errors"
	"fmt"
)

func (r *run) planIsolation() error {
	return fmt.Errorf("a sandbox or PID namespace needs Linux: %w", errors.ErrUnsupported)
}
