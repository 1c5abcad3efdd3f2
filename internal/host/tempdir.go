package host

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"github.com/contain/contain/internal/wire"
)

// longestTempRoot leaves room for a Unix socket's name within the 104 bytes of its path.
const longestTempRoot = 50

func (p *plan) planTempDir() error {
	if err := p.giveStreams(); err != nil {
		return err
	}
	for _, name := range p.TempDirEnv {
		if name == "" || strings.ContainsAny(name, "=\x00") {
			return fmt.Errorf("TempDirEnv: %q is not the name of a variable", name)
		}
		dir, err := p.makeTempDir()
		if err != nil {
			return err
		}
		p.Start.Setenv(name, dir)
	}
	if p.TempDirLink == "" {
		return nil
	}
	if err := p.linkTempDir(); err != nil {
		return fmt.Errorf("TempDirLink: %w", err)
	}
	return nil
}

func (p *plan) linkTempDir() error {
	link, err := filepath.Abs(p.TempDirLink)
	if err != nil {
		return err
	}
	dir, err := p.makeTempDir()
	if err != nil {
		return err
	}
	p.link.claim(wire.Claim{TempDir: dir, Link: link})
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
func (p *plan) makeTempDir() (string, error) {
	if p.tempDir != "" {
		return p.tempDir, nil
	}
	dir, err := p.makeScratchDir()
	if err != nil {
		return "", err
	}
	p.tempDir = dir
	return dir, giveToLeader(dir, p.Start.Sys)
}

// makeScratchDir makes a new directory, which the supervisor will remove.
func (p *plan) makeScratchDir() (string, error) {
	root, err := filepath.Abs(os.TempDir())
	if runtime.GOOS != "windows" && (err != nil || len(root) > longestTempRoot) {
		root = "/tmp"
	}
	dir := filepath.Join(root, fmt.Sprintf("contain-%016x", rand.Uint64()))
	p.link.claim(wire.Claim{TempDir: dir})
	if err := os.Mkdir(dir, 0o700); err != nil {
		return "", fmt.Errorf("make a temporary directory: %w", err)
	}
	return dir, nil
}
