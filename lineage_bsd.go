//go:build unix && !linux

package contain

import (
	"errors"
	"fmt"
	"syscall"

	"golang.org/x/sys/unix"
)

const searchOnly = unix.O_SEARCH

// refuseAttributes rejects the settings that need the leader to be the host's own child.
func refuseAttributes(sys *syscall.SysProcAttr) error {
	if sys.Ptrace {
		return fmt.Errorf("SysProcAttr.Ptrace cannot hold under a supervisor: %w", errors.ErrUnsupported)
	}
	return nil
}
