package waits

import "golang.org/x/sys/unix"

// The older calls, which not every architecture has.
const (
	sysAccept    = unix.SYS_ACCEPT
	sysPoll      = unix.SYS_POLL
	sysSelect    = unix.SYS_SELECT
	sysEpollWait = unix.SYS_EPOLL_WAIT
	sysPause     = unix.SYS_PAUSE
)
