package journal

import (
	"os"

	"golang.org/x/sys/unix"
)

// takesUnnamedFile reports whether a file can be made in dir, by a trial that
// leaves nothing whenever the caller is killed. Not every file system allows it.
func takesUnnamedFile(dir *os.Root) bool {
	file, err := dir.OpenFile(".", os.O_WRONLY|unix.O_TMPFILE, 0o600)
	return err == nil && file.Close() == nil
}

func memoryFile() (*os.File, bool) {
	fd, err := unix.MemfdCreate("contain-progress", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, false
	}
	return os.NewFile(uintptr(fd), "progress"), true
}
