//go:build unix && !linux

package registry

import (
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

func shortPath(dir *os.File) string { return dir.Name() }

// bootID is empty on the BSDs, whose boot time moves when the clock is set.
func bootID() string {
	id, _ := syscall.Sysctl("kern.bootsessionuuid")
	return id
}

func bootTime() time.Time {
	at, err := unix.SysctlTimeval("kern.boottime")
	if err != nil {
		return time.Time{}
	}
	return time.Unix(at.Unix())
}
