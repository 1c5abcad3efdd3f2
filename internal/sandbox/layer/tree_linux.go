package layer

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A tree reaches the files beneath a directory without following a link. It keeps the
// last directory that it used open, so a walk costs the same for each file at any depth.
// Its paths are relative and clean, and "" is the directory itself.
type tree struct {
	root   int
	fd     int      // of at
	at     string   // the last directory used
	inodes []uint64 // of each directory on the way there
	git    int      // if not 0, the directory that stands at .git

	// unlock, if set, makes a file readable. unlocked has the former mode of each such inode.
	unlock   func(name string, fd int, s *unix.Stat_t) error
	unlocked map[uint64]uint32

	freeing chan int // descriptors of removed files, to be closed; see unlink
	freed   sync.WaitGroup
}

const dirFlags = unix.O_PATH | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC

func openTree(parent int, name string) (*tree, error) {
	fd, err := unix.Openat(parent, name, dirFlags, 0)
	if err != nil {
		return nil, pathError("open", name, err)
	}
	return &tree{root: fd, fd: fd}, nil
}

// graft has a directory from elsewhere stand at .git, as the repository of a linked worktree does.
func (t *tree) graft(parent int, name string) error {
	fd, err := unix.Openat(parent, name, dirFlags, 0)
	if err != nil {
		return pathError("open", name, err)
	}
	t.git, err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 1)
	t.git = max(t.git, 0)
	return cmp.Or(err, unix.Close(fd))
}

func (t *tree) close() {
	if t != nil {
		t.rewind()
		if t.git != 0 {
			unix.Close(t.git)
		}
		unix.Close(t.root)
		if t.freeing != nil {
			close(t.freeing)
			t.freed.Wait()
		}
	}
}

// rewind forgets the last directory, which may since have been moved.
func (t *tree) rewind() { t.moveTo(t.root, "", nil) }

func (t *tree) moveTo(fd int, at string, inodes []uint64) {
	if t.fd != t.root {
		unix.Close(t.fd)
	}
	t.fd, t.at, t.inodes = fd, at, inodes
}

// dir returns a directory's descriptor, which is valid until the tree is next used.
func (t *tree) dir(name string) (int, error) {
	for !beneath(name, t.at) {
		if name == "" || len(t.inodes) == 1 || !t.ascend() {
			t.rewind()
		}
	}
	for len(t.at) < len(name) {
		next, _, _ := strings.Cut(strings.TrimPrefix(name[len(t.at):], "/"), "/")
		at := name[:len(t.at)+min(len(t.at), 1)+len(next)]
		parent := t.fd
		if t.git != 0 && at == ".git" {
			parent, next = t.git, "."
		}
		fd, err := unix.Openat(parent, next, dirFlags, 0)
		if err != nil {
			return -1, pathError("open", at, err)
		}
		var s unix.Stat_t
		if err = unix.Fstat(fd, &s); err == nil && s.Mode&0o500 != 0o500 && t.unlock != nil {
			err = t.unlock(at, fd, &s)
		}
		if err != nil {
			unix.Close(fd)
			return -1, pathError("open", at, err)
		}
		t.moveTo(fd, at, append(t.inodes, s.Ino))
	}
	return t.fd, nil
}

// ascend goes up one directory, unless that is no longer the one by which it came down.
func (t *tree) ascend() bool {
	fd, err := unix.Openat(t.fd, "..", dirFlags, 0)
	if err != nil {
		return false
	}
	above := t.inodes[:len(t.inodes)-1]
	var s unix.Stat_t
	if unix.Fstat(fd, &s) != nil || s.Ino != above[len(above)-1] {
		unix.Close(fd)
		return false
	}
	parent, _ := split(t.at)
	t.moveTo(fd, parent, above)
	return true
}

// An entry is a name in an open directory.
type entry struct {
	dir  int
	name string
}

// in calls f with a path's entry, and names the path in its error.
func (t *tree) in(op, name string, f func(entry) error) error {
	if t.git != 0 && name == ".git" {
		return pathError(op, name, f(entry{t.git, "."}))
	}
	parent, last := split(name)
	fd, err := t.dir(parent)
	if err != nil {
		return err
	}
	return pathError(op, name, f(entry{fd, cmp.Or(last, ".")}))
}

// lstat returns nil, and no error, if there is no such file.
func (t *tree) lstat(name string) (fs.FileInfo, error) {
	info := &fileInfo{path: name}
	err := t.in("lstat", name, func(e entry) error { return unix.Fstatat(e.dir, e.name, &info.stat, unix.AT_SYMLINK_NOFOLLOW) })
	if missing(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if mode, ok := t.unlocked[info.stat.Ino]; ok {
		info.stat.Mode = mode
	}
	return info, nil
}

// peek is lstat for a caller to whom a file that cannot be seen is none.
func (t *tree) peek(name string) fs.FileInfo {
	info, _ := t.lstat(name)
	return info
}

// openFD opens a file or directory for reading.
func (t *tree) openFD(name string) (fd int, err error) {
	const flags = unix.O_RDONLY | unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_CLOEXEC
	err = t.in("open", name, func(e entry) (err error) {
		if fd, err = unix.Openat(e.dir, e.name, flags, 0); !errors.Is(err, unix.EACCES) || t.unlock == nil {
			return err
		}
		if err = e.hold(func(fd int, s *unix.Stat_t) error { return t.unlock(name, fd, s) }); err == nil {
			fd, err = unix.Openat(e.dir, e.name, flags, 0)
		}
		return err
	})
	return fd, err
}

func (t *tree) open(name string) (*os.File, error) {
	fd, err := t.openFD(name)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

// list returns the sorted names in a directory.
func (t *tree) list(dir string) ([]string, error) {
	at, err := t.dir(dir)
	if err != nil {
		return nil, err
	}
	fd, err := unix.Openat(at, ".", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, pathError("open", dir, err)
	}
	file := os.NewFile(uintptr(fd), dir)
	defer file.Close()
	names, err := file.Readdirnames(-1)
	if t.git != 0 && dir == "" {
		names = append(names, ".git")
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

func (t *tree) readlink(name string) (string, error) {
	text, n := make([]byte, unix.PathMax), 0
	err := t.in("readlink", name, func(e entry) (err error) {
		n, err = unix.Readlinkat(e.dir, e.name, text)
		return err
	})
	return string(text[:max(n, 0)]), err
}

func (t *tree) chmod(name string, mode uint32) error {
	return t.in("chmod", name, func(e entry) error {
		return e.hold(func(fd int, _ *unix.Stat_t) error { return chmodHeld(fd, mode) })
	})
}

// hold calls f with a descriptor that needs no permission, of what is not a link.
func (e entry) hold(f func(fd int, s *unix.Stat_t) error) error {
	fd, err := unix.Openat(e.dir, e.name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	var s unix.Stat_t
	if err := unix.Fstat(fd, &s); err != nil {
		return err
	} else if s.Mode&unix.S_IFMT == unix.S_IFLNK {
		return unix.ELOOP
	}
	return f(fd, &s)
}

// chmodHeld is fchmod for a descriptor opened with O_PATH.
func chmodHeld(fd int, mode uint32) error {
	return unix.Chmod("/proc/self/fd/"+strconv.Itoa(fd), mode&0o7777)
}

// forced is in for a change to a directory that its owner may have made read-only.
func (t *tree) forced(op, name string, f func(entry) error) error {
	return t.in(op, name, func(e entry) error {
		err := f(e)
		var s unix.Stat_t
		if !errors.Is(err, unix.EACCES) || unix.Fstat(e.dir, &s) != nil || chmodHeld(e.dir, s.Mode|0o700) != nil {
			return err
		}
		return cmp.Or(f(e), chmodHeld(e.dir, s.Mode))
	})
}

func (e entry) unlink() error { return unix.Unlinkat(e.dir, e.name, 0) }
func (e entry) rmdir() error  { return unix.Unlinkat(e.dir, e.name, unix.AT_REMOVEDIR) }

// unlink removes a file that is one of many. On ext4, freeing its blocks can wait for the disk.
// That happens when its last descriptor is closed, so other threads do it, several at once.
func (t *tree) unlink(e entry) error {
	const threads = 16
	if t.freeing == nil {
		var system unix.Statfs_t
		if unix.Fstatfs(t.root, &system) != nil || system.Type != unix.EXT4_SUPER_MAGIC { // NFS would keep the name
			return e.unlink()
		}
		t.freeing = make(chan int, threads)
		for range threads {
			t.freed.Go(func() {
				for fd := range t.freeing {
					unix.Close(fd)
				}
			})
		}
	}
	if fd, err := unix.Openat(e.dir, e.name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0); err == nil {
		defer func() { t.freeing <- fd }()
	}
	return e.unlink()
}

// removeAll removes a path, if it exists, with all that is beneath it.
func (t *tree) removeAll(name string) error {
	if err := t.in("remove", name, t.unlink); missing(err) {
		return nil
	} else if !errors.Is(err, unix.EISDIR) {
		return err
	}
	if info := t.peek(name); info != nil && stat(info).Mode&0o700 != 0o700 {
		_ = t.chmod(name, 0o700) // or what follows fails, with the better error
	}
	names, err := t.list(name)
	for _, child := range names {
		err = cmp.Or(err, t.removeAll(join(name, child)))
	}
	return cmp.Or(err, t.in("remove", name, entry.rmdir))
}

// flush puts the tree's whole file system on its disk.
func (t *tree) flush() error {
	fd, err := t.openFD("")
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return os.NewSyscallError("syncfs", unix.Syncfs(fd))
}

func pathError(op, name string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: strconv.Quote(name), Err: err} // the workload chose the name
}

func missing(err error) bool { return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) }

// join, split and beneath leave out the cleaning that package path does, whose cost grows with the depth.
func join(dir, name string) string {
	if dir == "" || name == "" {
		return dir + name
	}
	return dir + "/" + name
}

func split(name string) (dir, last string) {
	i := strings.LastIndexByte(name, '/')
	return name[:max(i, 0)], name[i+1:]
}

func beneath(name, dir string) bool {
	return dir == "" || strings.HasPrefix(name, dir) && (len(name) == len(dir) || name[len(dir)] == '/')
}

type fileInfo struct {
	path string
	stat unix.Stat_t
}

func (i *fileInfo) Name() string       { return path.Base(i.path) }
func (i *fileInfo) Size() int64        { return i.stat.Size }
func (i *fileInfo) ModTime() time.Time { return time.Unix(i.stat.Mtim.Unix()) }
func (i *fileInfo) IsDir() bool        { return i.Mode().IsDir() }
func (i *fileInfo) Sys() any           { return &i.stat }

// Mode has the permissions, and tells only files, directories and links apart.
func (i *fileInfo) Mode() fs.FileMode {
	mode := fs.FileMode(i.stat.Mode).Perm()
	switch i.stat.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		return mode
	case unix.S_IFDIR:
		return mode | fs.ModeDir
	case unix.S_IFLNK:
		return mode | fs.ModeSymlink
	}
	return mode | fs.ModeIrregular
}

func stat(info fs.FileInfo) *unix.Stat_t {
	s, _ := info.Sys().(*unix.Stat_t)
	return s
}

func isDir(info fs.FileInfo) bool  { return info != nil && info.IsDir() }
func isFile(info fs.FileInfo) bool { return info != nil && info.Mode().IsRegular() }
