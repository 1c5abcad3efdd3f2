//go:build unix

package contain

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

// openProgram opens the file that exec would, until the launch is over.
func (r *run) openProgram() (*os.File, error) {
	if r.start.Sys.Chroot != "" {
		return nil, fmt.Errorf("SHA256 cannot hold with SysProcAttr.Chroot: %w", errors.ErrUnsupported)
	}
	path := r.cmd.Path
	if r.cmd.Dir != "" && !filepath.IsAbs(path) {
		path = r.cmd.Dir + "/" + path // Join would take ".." for a matter of spelling
	}
	// It may turn out to be a pipe or a terminal.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	release, err := holdOffWriters(file)
	r.afterLaunch = append(r.afterLaunch, func() {
		release()
		file.Close()
	})
	return file, err
}
