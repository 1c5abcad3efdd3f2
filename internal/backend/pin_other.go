//go:build unix && !linux

package backend

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/contain/contain/internal/wire"
)

// pin is never asked for by a host on these systems.
func pin(*wire.Start, *syscall.ProcAttr) (string, *syscall.ProcAttr, error) {
	return "", nil, fmt.Errorf("executing an open file: %w", errors.ErrUnsupported)
}
