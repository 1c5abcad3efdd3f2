package host

import (
	"syscall"

	"golang.org/x/sys/unix"
)

const searchOnly = unix.O_PATH

// refusedAttribute names a setting that needs the leader to be the host's own child.
func refusedAttribute(sys *syscall.SysProcAttr) string {
	switch {
	case sys.Ptrace:
		return "Ptrace"
	case sys.PidFD != nil:
		return "PidFD"
	case sys.UseCgroupFD:
		return "UseCgroupFD (set CgroupParent)"
	case sys.Cloneflags&unix.CLONE_PARENT != 0:
		return "Cloneflags with CLONE_PARENT"
	default:
		return ""
	}
}
