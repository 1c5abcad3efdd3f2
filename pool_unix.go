//go:build unix

package contain

import (
	"os"

	"golang.org/x/sys/unix"
)

// openWorkDir opens the current directory, even if it has been renamed or removed.
func openWorkDir() (*os.File, error) {
	fd, err := unix.Open(".", searchOnly|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: ".", Err: err}
	}
	return os.NewFile(uintptr(fd), "."), nil
}

// canJoinHostGroup reports whether a supervisor started earlier can put a leader into the host's group.
func canJoinHostGroup() bool {
	group, _ := unix.Getpgid(0)
	return group != 0
}
