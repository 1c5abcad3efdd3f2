//go:build race

package wire

import (
	"os"

	"golang.org/x/sys/windows"
)

// writerFor returns a second file for the pipe. Go 1.26 updates one offset in both the reads
// and the writes of a file, with no lock. A pipe ignores it, but the race detector does not.
func writerFor(pipe windows.Handle, file *os.File) *os.File {
	self := windows.CurrentProcess()
	if windows.DuplicateHandle(self, pipe, self, &pipe, 0, false, windows.DUPLICATE_SAME_ACCESS) != nil {
		return file
	}
	return os.NewFile(uintptr(pipe), file.Name())
}
