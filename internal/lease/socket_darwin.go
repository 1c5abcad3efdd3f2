package lease

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// Darwin cannot make descriptors close-on-exec from birth, so forks must wait.

const sendFlags = 0

func socketPair() ([2]int, error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return pair, err
	}
	for _, fd := range pair {
		unix.CloseOnExec(fd)
		_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_NOSIGPIPE, 1) // the runtime ignores the signal anyway
	}
	return pair, nil
}

func receive(fd int, p, control []byte) (n int, fds []int, err error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	n, size, _, _, err := unix.Recvmsg(fd, p, control, 0)
	if err != nil {
		return 0, nil, err
	}
	fds = parseRights(control[:size])
	for _, fd := range fds {
		unix.CloseOnExec(fd)
	}
	return n, fds, nil
}
