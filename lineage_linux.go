package contain

import (
	"errors"
	"fmt"
	"syscall"

	"golang.org/x/sys/unix"
)

const searchOnly = unix.O_PATH

// refuseAttributes rejects the settings that need the leader to be the host's own child.
func refuseAttributes(sys *syscall.SysProcAttr) error {
	var name string
	switch {
	case sys.Ptrace:
		name = "Ptrace"
	case sys.PidFD != nil:
		name = "PidFD"
	case sys.UseCgroupFD:
		name = "UseCgroupFD (set CgroupParent)"
	case sys.Cloneflags&unix.CLONE_PARENT != 0:
		name = "Cloneflags with CLONE_PARENT"
	default:
		return nil
	}
	return fmt.Errorf("SysProcAttr.%s cannot hold under a supervisor: %w", name, errors.ErrUnsupported)
}
