package layer

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sandbox/layer/flush"
)

// lockFile, in the scratch directory, is the model of Git's locks.
const lockFile = "lock"

// makeScratch creates the directory that the journal names.
func (x *transaction) makeScratch() error {
	err := x.lower.forced("mkdir", string(x.Scratch), func(e entry) error { return unix.Mkdirat(e.dir, e.name, 0o700) })
	if err == nil {
		err = x.openScratch()
	}
	if err != nil {
		return err
	}
	if fd, err := x.scratch.openFD(""); err == nil {
		_ = unix.Fremovexattr(fd, "system.posix_acl_default") // each file brings its own
		unix.Close(fd)
	}
	return cmp.Or(x.writeScratch(".gitignore", "*\n"), x.writeScratch(lockFile, x.lockText()))
}

func (x *transaction) openScratch() error {
	return x.lower.in("open", string(x.Scratch), func(e entry) (err error) {
		x.scratch, err = openTree(e.dir, e.name)
		return errors.Unwrap(err)
	})
}

func (x *transaction) writeScratch(name, content string) error {
	fd, err := unix.Openat(x.scratch.root, name, unix.O_WRONLY|unix.O_CREAT|unix.O_TRUNC|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0o644)
	if err != nil {
		return pathError("create", join(string(x.Scratch), name), err)
	}
	file := os.NewFile(uintptr(fd), join(string(x.Scratch), name))
	_, err = file.WriteString(content)
	return cmp.Or(err, file.Close())
}

// stage copies all that is new into the scratch directory.
func (x *transaction) stage() error {
	linked, err := openTree(x.scratch.root, ".")
	if err != nil {
		return err
	}
	defer linked.close()
	copies := map[uint64]string{} // of the layer's files that have several links
	shared := false
	for i := range x.Steps {
		for j, m := range x.Steps[i].New {
			checkpoint("stage")
			c, to := m.change, join(slot(i), string(m.Path))
			err := x.scratch.in("copy", to, func(e entry) error {
				if first, ok := copies[m.Inode]; ok && !c.Merged {
					err := linked.in("link", first, func(from entry) error { return unix.Linkat(from.dir, from.name, e.dir, e.name, 0) })
					if !cannotLink(err) {
						return err
					}
					addNote(c, "its hard link is a copy")
				}
				if x.share(c, e) {
					x.Steps[i].New[j].Shared, shared = true, true
					return nil
				}
				return copyFile(x.sourceOf(c), c, e)
			})
			if err := x.checkCopy(c, to, err); err != nil {
				return err
			}
			if m.Linked {
				copies[m.Inode] = to
			}
		}
	}
	if shared { // so that a rollback knows the times which dating is about to change
		return x.saveJournal()
	}
	return nil
}

// cannotLink reports whether an error of link(2) says that a copy will have to do.
func cannotLink(err error) bool {
	return errors.Is(err, unix.EPERM) || errors.Is(err, unix.EMLINK) || errors.Is(err, unix.EOPNOTSUPP)
}

func (x *transaction) sourceOf(c *Change) *tree {
	if c.Merged && c.inGit != "" { // which the layer may lack
		return x.lower
	}
	return x.upper
}

// checkCopy says what is wrong with a staged file, whose copying ended in err.
func (x *transaction) checkCopy(c *Change, staged string, err error) error {
	switch {
	case x.live && x.isRewritten(c):
		return fmt.Errorf("the sandbox is changing %q; try again, or name other paths", c.Path)
	case err != nil:
		return fmt.Errorf("copying %q: %w", c.Path, errors.Unwrap(err))
	}
	return x.checkVetted(c, staged)
}

// isRewritten reports whether a copy of the layer's file may be torn. One that has only grown, as a log does, is not.
func (x *transaction) isRewritten(c *Change) bool {
	now := x.upper.peek(c.Path)
	return x.layerStamp(c.Path, now) != c.applied && (now == nil || stat(now).Ino != stat(c.After).Ino || now.Size() <= c.After.Size())
}

// share links to a file of the layer, if that will do for a copy, and reports whether it has.
// A file that replaces another is always copied: someone may write to it, meaning the old one.
func (x *transaction) share(c *Change, to entry) bool {
	s := stat(c.After)
	if x.Keep || c.Before != nil || c.inGit != "" || !isFile(c.After) || s.Nlink > 1 || s.Mode != carried(c.After) || s.Mode&0o400 == 0 {
		return false
	}
	fd, err := x.upper.openFD(c.Path)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	if size, err := unix.Flistxattr(fd, nil); size > 0 || err != nil {
		return false
	}
	return x.upper.in("link", c.Path, func(e entry) error { return unix.Linkat(e.dir, e.name, to.dir, to.name, 0) }) == nil
}

// unshare gives each shared file of the layer its own time back. If a rollback has had to leave one
// in the workspace, the layer gets a copy. Otherwise the next run would write through to it.
func (x *transaction) unshare() error {
	draft := entry{unix.AT_FDCWD, x.dir + "/draft"}
	for _, s := range x.Steps {
		for _, m := range s.New {
			c := Change{Path: join(string(s.Path), string(m.Path))}
			if c.After = x.upper.peek(c.Path); !m.Shared || !isFile(c.After) {
				continue
			}
			if stat(c.After).Nlink > 1 {
				_ = draft.unlink() // which a kill may have left
				if err := copyFile(x.upper, &c, draft); err != nil {
					return err
				}
				if err := cmp.Or(flush.File(draft.name), x.upper.forced("replace", c.Path, func(e entry) error { return rename(draft, e, 0) })); err != nil {
					return err
				}
			}
			if err := x.upper.setTime(c.Path, m.Written); err != nil {
				return err
			}
		}
	}
	return nil
}

func addNote(c *Change, note string) {
	c.Note = strings.TrimPrefix(c.Note+"; "+note, "; ")
}

// copyFile makes a new file like the one that a change leaves, which is in the given tree.
func copyFile(from *tree, c *Change, to entry) error {
	s, mode := stat(c.After), carried(c.After)
	if c.Merged {
		mode = c.MergedMode &^ (unix.S_ISUID | unix.S_ISGID)
	}
	if c.After.Mode().Type() == fs.ModeSymlink {
		target, err := from.readlink(c.Path)
		if err != nil {
			return err
		}
		return cmp.Or(unix.Symlinkat(target, to.dir, to.name), giveOwner(to, s))
	}
	source, err := from.openFD(c.Path)
	if err != nil {
		return err
	}
	defer unix.Close(source)
	flags := unix.O_WRONLY | unix.O_CREAT | unix.O_EXCL
	if c.After.IsDir() {
		if err := unix.Mkdirat(to.dir, to.name, 0o700); err != nil {
			return err
		}
		flags, mode = unix.O_RDONLY|unix.O_DIRECTORY, mode|0o700 // until a step closes it
	}
	fd, err := unix.Openat(to.dir, to.name, flags|unix.O_NOFOLLOW|unix.O_CLOEXEC, mode&0o777|0o600)
	if err != nil {
		return err
	}
	if c.Merged {
		for rest := c.merged; len(rest) > 0 && err == nil; {
			var n int
			n, err = unix.Write(fd, rest)
			rest = rest[max(n, 0):]
		}
	} else if !c.After.IsDir() {
		err = copyContent(fd, source, s)
	}
	var made unix.Stat_t
	if err = cmp.Or(err, unix.Fstat(fd, &made)); made.Uid != s.Uid || made.Gid != s.Gid {
		err = cmp.Or(err, giveOwner(to, s))
	}
	if err = cmp.Or(err, copyAttributes(c, fd, source)); made.Mode != mode || c.After.IsDir() {
		err = cmp.Or(err, unix.Fchmod(fd, mode&0o7777))
	}
	return cmp.Or(err, unix.Close(fd))
}

// giveOwner keeps root from taking over the files of a workload that ran as another user. Others can give only a group.
func giveOwner(e entry, like *unix.Stat_t) error {
	err := unix.Fchownat(e.dir, e.name, int(like.Uid), int(like.Gid), unix.AT_SYMLINK_NOFOLLOW)
	if errors.Is(err, unix.EPERM) || errors.Is(err, unix.EINVAL) {
		return nil
	}
	return err
}

// copyContent leaves a hole wherever the source has one.
func copyContent(to, from int, s *unix.Stat_t) error {
	if s.Blocks*512 >= s.Size {
		return copyRange(to, from, 0, s.Size)
	}
	for end := int64(0); ; {
		start, err := unix.Seek(from, end, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			return unix.Ftruncate(to, s.Size)
		} else if err == nil {
			end, err = unix.Seek(from, start, unix.SEEK_HOLE)
		}
		if err == nil {
			err = copyRange(to, from, start, end)
		}
		if err != nil {
			return err
		}
	}
}

func copyRange(to, from int, start, end int64) error {
	const most = 1 << 30
	for start < end {
		in, out, size := start, start, int(min(end-start, most))
		n, err := unix.CopyFileRange(from, &in, to, &out, size, 0)
		if err != nil { // as between file systems
			if _, err = unix.Seek(to, start, io.SeekStart); err == nil {
				in = start
				n, err = unix.Sendfile(to, from, &in, size)
			}
		}
		if err != nil {
			return err
		} else if n == 0 {
			return io.ErrUnexpectedEOF
		}
		start += int64(n)
	}
	return nil
}

func copyAttributes(c *Change, to, from int) error {
	all := attributes(from)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		var err error = unix.EPERM // a capability is as a set-ID bit
		if name != "security.capability" {
			err = unix.Fsetxattr(to, name, []byte(all[name]), 0)
		}
		if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
			return err
		} else if err != nil {
			addNote(c, fmt.Sprintf("its extended attribute %q is not applied: %v", name, err))
		}
	}
	return nil
}

// attributes returns a file's extended attributes, less those of overlayfs and the labels that the system gives.
func attributes(fd int) map[string]string {
	get := func(call func([]byte) (int, error)) string {
		size, _ := call(nil)
		if size <= 0 {
			return ""
		}
		value := make([]byte, size)
		size, _ = call(value)
		return string(value[:max(size, 0)])
	}
	all := map[string]string{}
	for name := range strings.SplitSeq(get(func(b []byte) (int, error) { return unix.Flistxattr(fd, b) }), "\x00") {
		if strings.HasPrefix(name, "user.") && !strings.HasPrefix(name, "user.overlay.") ||
			strings.HasPrefix(name, "system.posix_acl_") || name == "security.capability" {
			all[name] = get(func(b []byte) (int, error) { return unix.Fgetxattr(fd, name, b) })
		}
	}
	return all
}

func (t *tree) attributes(name string) map[string]string {
	fd, err := t.openFD(name)
	if err != nil {
		return nil // a link has none
	}
	defer unix.Close(fd)
	return attributes(fd)
}

// slot names a step's file in the scratch directory. It holds what is new, and after an exchange what was replaced.
func slot(step int) string { return strconv.Itoa(step) }

// aside names the place of what a step has moved away by any other means.
func aside(step int) string { return slot(step) + ".old" }
