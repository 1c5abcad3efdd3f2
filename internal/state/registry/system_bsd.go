//go:build unix && !linux

package registry

import (
	"os"
	"syscall"
)

func shortPath(dir *os.File) string { return dir.Name() }

// bootID is empty on the BSDs, whose boot time moves when the clock is set.
func bootID() string {
	id, _ := syscall.Sysctl("kern.bootsessionuuid")
	return id
}
