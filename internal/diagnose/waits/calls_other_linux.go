//go:build !amd64 && !arm64

package waits

// No call has these numbers, so the old calls are known by their wait channels alone.
const (
	sysAccept = 1<<31 + iota
	sysPoll
	sysSelect
	sysEpollWait
	sysPause
)
