//go:build unix

package reserve

import (
	"fmt"
	"math"

	"golang.org/x/sys/unix"
)

// Descriptors checks that this process can open n more, and returns about how
// many it can open beyond those.
func Descriptors(n int) (spare int, err error) {
	fd := 2
	for range n {
		if fd, err = unix.FcntlInt(0, unix.F_DUPFD_CLOEXEC, 0); err != nil {
			return 0, fmt.Errorf("keep %d descriptors for the ending: %w", n, err)
		}
		defer unix.Close(fd)
	}
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // cannot fail
	return int(min(limit.Cur, math.MaxInt32)) - fd - 1, nil
}
