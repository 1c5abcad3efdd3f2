package host

import (
	"errors"
	"fmt"
	"io/fs"
	"syscall"
)

// copyAccess has nothing to copy: a directory here has no group or mode.
func copyAccess(string, fs.FileInfo) error { return nil }

// giveToLeader would have to let another user into the host's own temporary directory.
func giveToLeader(_ string, sys *syscall.SysProcAttr) error {
	if sys.Token != 0 {
		return fmt.Errorf("TempDirEnv cannot be combined with SysProcAttr.Token: %w", errors.ErrUnsupported)
	}
	return nil
}
