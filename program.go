package contain

import (
	"errors"
	"fmt"
)

func (r *run) planProgram() error {
	if r.cmd.SHA256 != nil {
		return fmt.Errorf("SHA256: %w", errors.ErrUnsupported)
	}
	return nil
}
