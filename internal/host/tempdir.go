package host

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"syscall"

	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/wire"
)

// longestTempRoot leaves room for a Unix socket's name within the 104 bytes of its path.
const longestTempRoot = 50

// planTempDir returns the workload's environment, with the variables that name its private directory.
func (r *run) planTempDir(c *config.Config) (config.Env, error) {
	if len(c.TempDirEnv) == 0 && c.TempDirLink == "" {
		return c.Env, nil
	}
	dir, err := r.makeTempDir(c)
	if err != nil {
		return nil, err
	}
	env := c.Env
	for _, name := range c.TempDirEnv {
		env = env.With(name, dir)
	}
	if c.TempDirLink != "" {
		if err := r.linkTempDir(dir, c.TempDirLink); err != nil {
			return nil, fmt.Errorf("TempDirLink: %w", err)
		}
	}
	return env, nil
}

func (r *run) linkTempDir(dir, link string) error {
	r.link.claim(wire.Claim{TempDir: dir, Link: link})
	if old, err := os.Lstat(link); err == nil && old.IsDir() {
		if err := syscall.Rmdir(link); err != nil {
			return &os.PathError{Op: "replace", Path: link, Err: err}
		}
		if err := copyAccess(r.private.outside(dir), old); err != nil {
			return err
		}
	}
	return os.Symlink(dir, link)
}

// makeTempDir returns the workload's private directory, making it if need be.
func (r *run) makeTempDir(c *config.Config) (string, error) {
	if r.tempDir != "" {
		return r.tempDir, nil
	}
	dir, err := r.makeScratchDir()
	if err != nil {
		return "", err
	}
	r.tempDir = dir
	return dir, giveToLeader(r.private.outside(dir), c.Sys)
}

// makeScratchDir makes a new directory, which the supervisor will remove.
func (r *run) makeScratchDir() (string, error) {
	if r.private != nil {
		return r.makeSharedDir()
	}
	root, err := filepath.Abs(os.TempDir())
	if runtime.GOOS != "windows" && (err != nil || len(root) > longestTempRoot) {
		root = "/tmp"
	}
	return r.makeDirIn(root)
}
