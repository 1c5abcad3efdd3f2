package layer

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// A base has a stamp for each path of a workspace. It is stored as path, NUL, stamp, NUL.
type base map[string]string

// stamp changes whenever a file does. Of a directory it has only the mode.
func stamp(mode uint32, inode uint64, changed int64) string {
	if mode&unix.S_IFMT == unix.S_IFDIR {
		return "d" + strconv.FormatUint(uint64(mode&0o7777), 8)
	}
	return strconv.FormatUint(inode, 10) + "@" + strconv.FormatInt(changed, 10)
}

func stat(info fs.FileInfo) *syscall.Stat_t {
	s, _ := info.Sys().(*syscall.Stat_t)
	return s
}

// stampOf returns the stamp of a path in root. info is nil if it does not exist.
func stampOf(root *os.Root, name string, info fs.FileInfo) string {
	if info == nil {
		return ""
	}
	if staged := indexStamp(root, name); staged != "" {
		return staged
	}
	s := stat(info)
	return stamp(s.Mode, s.Ino, s.Ctim.Nano())
}

func owner(info fs.FileInfo) (uid, gid int) { return int(stat(info).Uid), int(stat(info).Gid) }

func (l *Layer) readBase() (base, error) {
	text, err := os.ReadFile(l.dir + "/base")
	fields := strings.Split(string(text), "\x00")
	b := make(base, len(fields)/2)
	for ; len(fields) > 2; fields = fields[2:] {
		b[fields[0]] = fields[1]
	}
	return b, err
}

// rebase records the workspace as the next run will see it. Where the layer
// already hides it, what was recorded stands, so that a change there is a conflict.
func (l *Layer) rebase() error {
	old, err := l.readBase()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	covered, copied := map[string]bool{}, map[string]bool{}
	if err := l.findCovered(".", covered, copied); err != nil {
		return fmt.Errorf("reading the overlay %q: %w", l.name, err)
	}
	var text []byte
	add := func(name, stamp string) { text = append(append(append(append(text, name...), 0), stamp...), 0) }
	for name, stamp := range old {
		dir := name
		for len(covered) > 0 && dir != "." && !covered[dir] {
			dir = path.Dir(dir)
		}
		if covered[dir] || copied[name] {
			add(name, stamp)
		}
	}
	var record func(dir string)
	record = func(dir string) {
		file, err := os.OpenFile(l.Workspace+"/"+dir, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
		if err != nil {
			return // whatever is found there later counts as changed
		}
		defer file.Close()
		names, _ := file.Readdirnames(-1)
		fd := int(file.Fd())
		for _, name := range names {
			var s unix.Stat_t
			if covered[dir+name] || unix.Fstatat(fd, name, &s, unix.AT_SYMLINK_NOFOLLOW) != nil {
				continue
			}
			if staged := indexStamp(l.lower, dir+name); staged != "" && !copied[dir+name] {
				add(dir+name, staged)
			} else if !copied[dir+name] {
				add(dir+name, stamp(s.Mode, s.Ino, s.Ctim.Nano()))
			}
			if s.Mode&unix.S_IFMT == unix.S_IFDIR {
				record(dir + name + "/")
			}
		}
	}
	record("")
	return l.write("base", text)
}

// findCovered notes the paths that hide all that the workspace has there, and the directories that do not.
func (l *Layer) findCovered(dir string, covered, copied map[string]bool) error {
	return l.inUpper(dir, func(entries []fs.DirEntry, opaque bool) error {
		if covered[dir], copied[dir] = opaque, !opaque; opaque {
			return nil
		}
		delete(covered, dir)
		for _, entry := range entries {
			if name := path.Join(dir, entry.Name()); !entry.IsDir() {
				covered[name] = true
			} else if err := l.findCovered(name, covered, copied); err != nil {
				return err
			}
		}
		return nil
	})
}

// inUpper calls f with the entries of one of the layer's directories. An opaque one has replaced the workspace's.
func (l *Layer) inUpper(dir string, f func(entries []fs.DirEntry, opaque bool) error) error {
	defer unlock(l.upper, dir, 0o500)()
	file, err := l.upper.Open(dir)
	if err != nil {
		return err
	}
	mark := make([]byte, 1)
	n, _ := unix.Fgetxattr(int(file.Fd()), "user.overlay.opaque", mark)
	entries, err := file.ReadDir(-1)
	if file.Close(); err != nil {
		return err
	}
	return f(entries, n == 1 && mark[0] == 'y')
}

// unlock gives a file's owner the permissions, until relock is called. If it
// cannot, what needed them fails with the better error.
func unlock(root *os.Root, name string, needed fs.FileMode) (relock func()) {
	info, err := root.Lstat(name)
	if err != nil || info.Mode()&needed == needed || root.Chmod(name, info.Mode()|needed) != nil {
		return func() {}
	}
	return func() { _ = root.Chmod(name, info.Mode()) }
}
