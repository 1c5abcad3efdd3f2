package layer

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"
)

// Apply makes the changes in the workspace, and then removes the layer. Each file
// arrives whole, and the layer stays whole until all have, so it can be repeated.
func (l *Layer) Apply() ([]Change, error) {
	changes, err := l.Changes()
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(changes, func(c Change) bool { return c.Conflict || c.Protected }) {
		return changes, ErrRefused
	}
	l.Applying = true
	if err := l.save(); err != nil {
		return nil, err
	}
	for _, c := range changes {
		if err := l.apply(c); err != nil {
			return nil, fmt.Errorf("applying %q: %w; the overlay is whole, and can be applied again", c.Path, err)
		}
	}
	for _, c := range slices.Backward(changes) { // a directory may be read-only
		if c.After != nil && c.After.IsDir() {
			if err := l.lower.Chmod(c.Path, carried(c.After)); err != nil {
				return nil, err
			}
		}
	}
	if err := l.flush(); err != nil {
		return nil, err
	}
	return changes, l.remove()
}

// flush puts the workspace on its disk, before the only other copy goes.
func (l *Layer) flush() error {
	dir, err := l.lower.Open(".")
	if err != nil {
		return err
	}
	defer dir.Close()
	return os.NewSyscallError("syncfs", unix.Syncfs(int(dir.Fd())))
}

func (l *Layer) apply(c Change) error {
	defer unlock(l.lower, path.Dir(c.Path), 0o700)()
	wasDir, isDir := c.Before != nil && c.Before.IsDir(), c.After != nil && c.After.IsDir()
	if c.Before != nil && (c.After == nil || wasDir != isDir) {
		if wasDir {
			_ = l.lower.Remove(c.Path + "/" + draft) // which an interruption may have left
		}
		if err := l.lower.Remove(c.Path); err != nil {
			return err
		}
	}
	switch {
	case c.After == nil, isDir && wasDir:
		return nil
	case isDir:
		return cmp.Or(l.lower.Mkdir(c.Path, 0o700), l.giveOwner(c.Path, c.After))
	}
	temporary := path.Join(path.Dir(c.Path), draft)
	if err := l.lower.Remove(temporary); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	err := l.copy(c, temporary)
	if err == nil {
		err = l.lower.Rename(temporary, c.Path)
	}
	if err != nil {
		_ = l.lower.Remove(temporary) // or the next attempt does
	}
	return err
}

func (l *Layer) copy(c Change, to string) error {
	source, err := open(l.upper, c.Path, c.After)
	if err != nil {
		return err
	}
	defer source.Close()
	if !c.After.Mode().IsRegular() {
		text, _ := io.ReadAll(source) // from memory
		return cmp.Or(l.lower.Symlink(string(text), to), l.giveOwner(to, c.After))
	}
	file, err := l.lower.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, source)
	return cmp.Or(err, l.giveOwner(to, c.After), file.Chmod(carried(c.After)), file.Close(), l.lower.Chtimes(to, c.After.ModTime(), c.After.ModTime()))
}

// giveOwner keeps root from taking over the files of a workload that ran as another user.
func (l *Layer) giveOwner(name string, like fs.FileInfo) error {
	if os.Geteuid() != 0 {
		return nil
	}
	uid, gid := owner(like)
	return l.lower.Lchown(name, uid, gid)
}
