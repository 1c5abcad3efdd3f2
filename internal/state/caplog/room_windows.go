package caplog

import (
	"errors"
	"os"

	"golang.org/x/sys/windows"
)

// freeSpace returns how many more bytes this user may put on dir's volume.
func freeSpace(dir *os.Root) (free int64, known bool) {
	var available uint64
	name, err := windows.UTF16PtrFromString(dir.Name() + `\`)
	if err != nil || windows.GetDiskFreeSpaceEx(name, &available, nil, nil) != nil {
		return 0, false
	}
	return int64(min(available, plenty)), true
}

func diskFull(err error) bool {
	return errors.Is(err, windows.ERROR_DISK_FULL) || errors.Is(err, windows.ERROR_HANDLE_DISK_FULL)
}
