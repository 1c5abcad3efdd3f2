//go:build unix && !darwin

package wire

import (
	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sys/descriptor"
)

const sendFlags = unix.MSG_NOSIGNAL

func receive(fd int, p, control []byte) (n int, fds []int, err error) {
	n, size, _, _, err := unix.Recvmsg(fd, p, control, unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return 0, nil, err
	}
	return n, descriptor.Received(control[:size]), nil
}
