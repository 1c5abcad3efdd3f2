//go:build unix && !linux

package host

import (
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// inherited sums up what a child takes from this process, and a supervisor keeps. It is only ever compared.
func inherited() string {
	groups, _ := os.Getgroups() // it fails only for want of room, which it makes
	return string(appendLimits(fmt.Append(nil, os.Getuid(), os.Geteuid(), os.Getgid(), os.Getegid(), groups, currentUmask())))
}

// currentUmask can be read only by setting it. A file that another goroutine makes meanwhile is private.
func currentUmask() int {
	syscall.ForkLock.Lock()
	defer syscall.ForkLock.Unlock()
	mask := syscall.Umask(0o077)
	syscall.Umask(mask)
	return mask
}

func insideWorkload() bool { return false }

const searchOnly = unix.O_SEARCH

// refusedAttribute names a setting that needs the leader to be the host's own child.
func refusedAttribute(sys *syscall.SysProcAttr) string {
	if sys.Ptrace {
		return "Ptrace"
	}
	return ""
}
