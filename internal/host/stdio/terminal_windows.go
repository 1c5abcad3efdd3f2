package stdio

import (
	"errors"
	"fmt"
)

func (s *Streams) openTerminal() error {
	if s.config.PTY {
		return fmt.Errorf("a terminal of its own is not available on Windows: %w", errors.ErrUnsupported)
	}
	return nil
}
