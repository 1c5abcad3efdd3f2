package contain

import (
	"errors"
	"fmt"
)

func (r *run) planName() error {
	if r.cmd.Name != "" {
		return fmt.Errorf("names: %w", errors.ErrUnsupported)
	}
	return nil
}
