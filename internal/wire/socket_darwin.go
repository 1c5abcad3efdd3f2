package wire

import (
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sys/descriptor"
)

// Darwin cannot make descriptors close-on-exec from birth, so forks must wait.

const sendFlags = 0

func receive(fd int, p, control []byte) (n int, fds []int, err error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	n, size, _, _, err := unix.Recvmsg(fd, p, control, 0)
	if err != nil {
		return 0, nil, err
	}
	fds = descriptor.Received(control[:size])
	for _, fd := range fds {
		unix.CloseOnExec(fd)
	}
	return n, fds, nil
}
