//go:build unix

package host

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/contain/contain/internal/config"
)

// open opens the file that exec would.
func open(c *config.Config) (*os.File, error) {
	if c.Sys != nil && c.Sys.Chroot != "" {
		return nil, fmt.Errorf("SHA256 cannot hold with SysProcAttr.Chroot: %w", errors.ErrUnsupported)
	}
	path := c.Path
	if c.Dir != "" && !filepath.IsAbs(path) {
		path = c.Dir + "/" + path // Join would take ".." for a matter of spelling
	}
	// It may turn out to be a pipe or a terminal.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	return file, holdOffWriters(file)
}
