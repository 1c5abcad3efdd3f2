//go:build unix && !linux

package tree

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/contain/contain/internal/lease"
)

// pin is never asked for by a host on these systems.
func pin(*lease.Start, *syscall.ProcAttr) (string, *syscall.ProcAttr, error) {
	return "", nil, fmt.Errorf("executing an open file: %w", errors.ErrUnsupported)
}
