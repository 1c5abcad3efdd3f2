//go:build unix

package host

import (
	"io/fs"
	"os"
	"syscall"
)

// copyAccess opens dir to those who could use the directory that it replaces.
func copyAccess(dir string, replaced fs.FileInfo) error {
	const notOwner = 0o077
	stat, ok := replaced.Sys().(*syscall.Stat_t)
	if !ok || replaced.Mode()&notOwner == 0 {
		return nil
	}
	// It may already belong to the leader's user, who could put a link in its place.
	file, err := os.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := file.Chown(-1, int(stat.Gid)); err != nil {
		return err
	}
	return file.Chmod(replaced.Mode() | 0o700)
}
