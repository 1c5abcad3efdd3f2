//go:build !race

package wire

import (
	"os"

	"golang.org/x/sys/windows"
)

// writerFor returns file. Only the race detector needs another.
func writerFor(_ windows.Handle, file *os.File) *os.File { return file }
