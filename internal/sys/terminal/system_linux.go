package terminal

import (
	"errors"
	"os"
	"strconv"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

// openPair makes a pseudo-terminal with that multiplexer or, failing that, with the machine's.
// A sandbox that is already running can open a terminal by name only if it is one of its own.
func openPair(multiplexer string) (master, slave *os.File, err error) {
	const flags = unix.O_RDWR | unix.O_NOCTTY | unix.O_CLOEXEC
	if multiplexer == "" {
		return pty.Open()
	}
	fd, err := unix.Open(multiplexer, flags, 0)
	if err != nil {
		return pty.Open()
	}
	if unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0) == nil {
		if peer, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.TIOCGPTPEER, flags); errno == 0 {
			// The slave is opened again by its name, and its own exists only in the sandbox.
			return os.NewFile(uintptr(fd), "/dev/ptmx"), os.NewFile(peer, "/proc/self/fd/"+strconv.Itoa(int(peer))), nil
		}
	}
	unix.Close(fd)
	return pty.Open()
}

const getModes, setModes = unix.TCGETS, unix.TCSETS

// maxLine is how much of one line a terminal holds, besides its end.
const maxLine = 4095

// hasReader reports whether someone is blocked in a read of a terminal, given a
// descriptor for it that does not block. That reader holds a lock, for want of
// which even a read of nothing fails.
func hasReader(fd int) bool {
	_, err := unix.Read(fd, nil)
	return errors.Is(err, unix.EAGAIN)
}
