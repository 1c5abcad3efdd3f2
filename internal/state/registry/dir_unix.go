//go:build unix

package registry

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"strconv"
	"syscall"
)

// DefaultDir returns the calling user's state directory.
func DefaultDir() (string, error) {
	if dir := os.Getenv("CONTAIN_STATE_DIR"); path.IsAbs(dir) {
		return path.Clean(dir), nil
	} else if dir != "" {
		cwd, err := os.Getwd()
		return path.Join(cwd, dir), err
	}
	if dir := os.Getenv("XDG_STATE_HOME"); usable(dir) {
		return path.Join(dir, "contain"), nil
	}
	if home := os.Getenv("HOME"); usable(home) {
		return path.Join(home, ".local/state/contain"), nil
	}
	// Not TMPDIR, which can differ between one user's shells.
	return "/tmp/contain-" + strconv.Itoa(os.Geteuid()), nil
}

// usable reports whether dir is, or would be made within, a directory of the
// user's own. After su or sudo the environment can still name someone else's.
func usable(dir string) bool {
	if !path.IsAbs(dir) {
		return false
	}
	info, err := os.Stat(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return usable(path.Dir(path.Clean(dir)))
	}
	return err == nil && owned(dir, info)
}

func owned(_ string, info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && int(stat.Uid) == os.Geteuid()
}

func makePrivate(dir *os.Root) error {
	info, err := dir.Stat(".")
	if err != nil || info.Mode().Perm() == 0o700 {
		return err
	}
	return dir.Chmod(".", 0o700)
}

func tryLock(file *os.File, exclusive bool) (got bool, err error) {
	how := syscall.LOCK_SH
	if exclusive {
		how = syscall.LOCK_EX
	}
	err = syscall.Flock(int(file.Fd()), how|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return false, nil
	} else if err != nil {
		return false, &fs.PathError{Op: "lock", Path: file.Name(), Err: err}
	}
	return true, nil
}

// unlock closes file. That alone would leave the lock with a child that another
// goroutine has forked and that has yet to exec.
func unlock(file *os.File) {
	_ = syscall.Flock(int(file.Fd()), syscall.LOCK_UN)
	file.Close()
}
