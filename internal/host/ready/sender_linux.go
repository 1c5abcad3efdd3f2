package ready

import (
	"os"

	"golang.org/x/sys/unix"
)

func identifySenders(fd int) error {
	return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_PASSCRED, 1)
}

// receive reads one message. Its sender is 0 if that is this user or root, and
// -1 if it is unknown.
func receive(fd int, message []byte) (n, sender int, err error) {
	// With room for credentials alone the kernel closes any descriptors, which
	// is the answer that sd_notify_barrier(3) waits for.
	control := make([]byte, unix.CmsgSpace(unix.SizeofUcred))
	n, length, _, _, err := unix.Recvmsg(fd, message, control, unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return 0, -1, err
	}
	sender = -1
	if parts, _ := unix.ParseSocketControlMessage(control[:length]); len(parts) > 0 {
		switch who, _ := unix.ParseUnixCredentials(&parts[0]); {
		case who == nil:
		case who.Uid == 0 || int(who.Uid) == os.Getuid():
			sender = 0
		case who.Pid > 0:
			sender = int(who.Pid)
		}
	}
	return n, sender, nil
}
