// Package scratch removes what was made for one workload: its cgroup and its temporary directories.
package scratch

import (
	"io/fs"
	"os"
)

// Remove deletes dir, also where the workload has made parts of it read-only.
func Remove(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	// Whatever fails here makes the second attempt fail, with the better error.
	if info, err := os.Lstat(dir); err == nil && info.IsDir() {
		_ = os.Chmod(dir, 0o700)
		if root, err := os.OpenRoot(dir); err == nil {
			unlock(root)
			root.Close()
		}
	}
	return os.RemoveAll(dir)
}

func unlock(root *os.Root) {
	_ = fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = root.Chmod(name, 0o700)
		}
		return nil
	})
}
