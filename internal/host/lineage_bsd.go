//go:build unix && !linux

package host

import (
	"syscall"

	"golang.org/x/sys/unix"
)

const searchOnly = unix.O_SEARCH

// refusedAttribute names a setting that needs the leader to be the host's own child.
func refusedAttribute(sys *syscall.SysProcAttr) string {
	if sys.Ptrace {
		return "Ptrace"
	}
	return ""
}
