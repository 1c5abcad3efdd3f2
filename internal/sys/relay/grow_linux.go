package relay

import "golang.org/x/sys/unix"

func growPipe(fd uintptr, size int) {
	_, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, size) // refused for a terminal, or over the user's quota
}
