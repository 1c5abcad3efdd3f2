package contain

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"github.com/contain/contain/internal/lease"
	"github.com/contain/contain/internal/scratch"
)

// longestTempRoot leaves room for a Unix socket's name within the 104 bytes of its path.
const longestTempRoot = 50

func (r *run) planTempDir() error {
	for _, name := range r.cmd.TempDirEnv {
		if name == "" || strings.ContainsAny(name, "=\x00") {
			return fmt.Errorf("TempDirEnv: %q is not the name of a variable", name)
		}
		dir, err := r.makeTempDir()
		if err != nil {
			return err
		}
		r.setenv(name, dir)
	}
	if r.cmd.TempDirLink == "" {
		return nil
	}
	if err := r.linkTempDir(); err != nil {
		return fmt.Errorf("TempDirLink: %w", err)
	}
	return nil
}

func (r *run) linkTempDir() error {
	link, err := filepath.Abs(r.cmd.TempDirLink)
	if err != nil {
		return err
	}
	dir, err := r.makeTempDir()
	if err != nil {
		return err
	}
	r.claim(lease.Claim{TempDir: dir, Link: link})
	r.cleanups = append(r.cleanups, func() {
		if !r.result.Kept {
			_ = scratch.Unlink(link, dir) // a supervisor that lived has done it, and reported any failure
		}
	})
	if old, err := os.Lstat(link); err == nil && old.IsDir() {
		if err := syscall.Rmdir(link); err != nil {
			return &os.PathError{Op: "replace", Path: link, Err: err}
		}
		if err := copyAccess(dir, old); err != nil {
			return err
		}
	}
	return os.Symlink(dir, link)
}

// makeTempDir returns the workload's private directory, making it if need be.
func (r *run) makeTempDir() (string, error) {
	if r.tempDir != "" {
		return r.tempDir, nil
	}
	dir, err := r.makeScratchDir()
	if err != nil {
		return "", err
	}
	r.tempDir = dir
	return dir, giveToLeader(dir, r.start.Sys)
}

// makeScratchDir makes a new directory, which the supervisor will remove.
func (r *run) makeScratchDir() (string, error) {
	root, err := filepath.Abs(os.TempDir())
	if runtime.GOOS != "windows" && (err != nil || len(root) > longestTempRoot) {
		root = "/tmp"
	}
	dir := filepath.Join(root, fmt.Sprintf("contain-%016x", rand.Uint64()))
	r.claim(lease.Claim{TempDir: dir})
	if err := os.Mkdir(dir, 0o700); err != nil {
		return "", fmt.Errorf("make a temporary directory: %w", err)
	}
	return dir, nil
}
