//go:build unix

package caplog

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// freeSpace returns how many more bytes an ordinary user may put on dir's file system.
func freeSpace(dir *os.Root) (free int64, known bool) {
	file, err := dir.Open(".")
	if err != nil {
		return 0, false
	}
	defer file.Close()
	var stat unix.Statfs_t
	if unix.Fstatfs(int(file.Fd()), &stat) != nil || stat.Blocks == 0 { // some have no size to tell
		return 0, false
	}
	return int64(min(max(float64(stat.Bavail), 0)*float64(stat.Bsize), plenty)), true
}

func diskFull(err error) bool {
	return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT)
}
