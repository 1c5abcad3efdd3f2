package terminal

import (
	"errors"

	"golang.org/x/sys/unix"
)

// maxLine is how much of one line a terminal holds, besides its end.
const maxLine = 4095

// hasReader reports whether someone is blocked in a read of a terminal, given a
// descriptor for it that does not block. That reader holds a lock, for want of
// which even a read of nothing fails.
func hasReader(fd int) bool {
	_, err := unix.Read(fd, nil)
	return errors.Is(err, unix.EAGAIN)
}
