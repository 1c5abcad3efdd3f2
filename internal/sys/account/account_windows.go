package account

import (
	"errors"
	"fmt"
	"syscall"
)

// Assign reports that a name is not enough to start a process as a user.
func Assign(*syscall.SysProcAttr, string) (*Account, error) {
	return nil, fmt.Errorf("on Windows that takes the user's password or token: %w", errors.ErrUnsupported)
}

// Other returns nil: there is no credential here.
func Other(*syscall.SysProcAttr) (*Account, error) { return nil, nil } //nolint:nilnil // nil is the caller
