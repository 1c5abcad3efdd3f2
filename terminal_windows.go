package contain

import (
	"errors"
	"fmt"
	"os"
)

func (r *run) planTerminal([]*os.File) error {
	if r.cmd.PTY {
		return fmt.Errorf("a terminal of its own is not available on Windows: %w", errors.ErrUnsupported)
	}
	return nil
}
