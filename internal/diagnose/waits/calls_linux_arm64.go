package waits

import "golang.org/x/sys/unix"

const sysAccept = unix.SYS_ACCEPT

// This architecture lacks the other old calls. No call has these numbers.
const (
	sysPoll = 1<<31 + iota
	sysSelect
	sysEpollWait
	sysPause
)
