//go:build unix

package program

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/contain/contain/internal/wire"
)

// open opens the file that exec would.
func open(start *wire.Start) (*os.File, error) {
	if start.Sys.Chroot != "" {
		return nil, fmt.Errorf("SHA256 cannot hold with SysProcAttr.Chroot: %w", errors.ErrUnsupported)
	}
	path := start.Path
	if start.Dir != "" && !filepath.IsAbs(path) {
		path = start.Dir + "/" + path // Join would take ".." for a matter of spelling
	}
	// It may turn out to be a pipe or a terminal.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	return file, holdOffWriters(file)
}
