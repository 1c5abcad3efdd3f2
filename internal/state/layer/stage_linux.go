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
	"time"

	"golang.org/x/sys/unix"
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
	for i := range x.Steps {
		for _, m := range x.Steps[i].New {
			checkpoint("stage")
			c, to := m.change, join(slot(i), string(m.Path))
			err := x.scratch.in("copy", to, func(e entry) error {
				if first, ok := copies[m.Inode]; ok {
					err := linked.in("link", first, func(from entry) error { return unix.Linkat(from.dir, from.name, e.dir, e.name, 0) })
					if !errors.Is(err, unix.EPERM) && !errors.Is(err, unix.EMLINK) && !errors.Is(err, unix.EOPNOTSUPP) {
						return err
					}
					addNote(c, "its hard link is a copy")
				}
				return x.copy(c, e)
			})
			if err != nil {
				return fmt.Errorf("copying %q: %w", c.Path, errors.Unwrap(err))
			}
			if m.Linked {
				copies[m.Inode] = to
			}
		}
	}
	return nil
}

func addNote(c *Change, note string) {
	c.Note = strings.TrimPrefix(c.Note+"; "+note, "; ")
}

func (x *transaction) copy(c *Change, to entry) error {
	s, mode := stat(c.After), carried(c.After)
	if c.After.Mode().Type() == fs.ModeSymlink {
		target, err := x.upper.readlink(c.Path)
		if err != nil {
			return err
		}
		return cmp.Or(unix.Symlinkat(target, to.dir, to.name), giveOwner(to, s))
	}
	source, err := x.upper.openFD(c.Path)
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
	fd, err := unix.Openat(to.dir, to.name, flags|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	if !c.After.IsDir() {
		err = copyContent(fd, source, s)
	}
	return cmp.Or(err, giveOwner(to, s), copyAttributes(c, fd, source), unix.Fchmod(fd, mode&0o7777), unix.Close(fd))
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

// date gives the files that have yet to be placed the present time, so that a build tool
// finds them newer than whatever it has made outside. Among themselves they keep their order.
// It also brings their marks up to date.
func (x *transaction) date() error {
	var times []int64
	for _, s := range x.Steps {
		for _, m := range s.New {
			times = append(times, m.Modified)
		}
	}
	slices.Sort(times)
	times = slices.Compact(times)
	now := time.Now().UnixNano()
	for i, s := range x.Steps {
		if x.phase == placing && !x.state(i).waiting {
			continue
		}
		for j, m := range s.New {
			if x.phase == placing && m.Linked { // another link may have been placed
				continue
			}
			order, _ := slices.BinarySearch(times, m.Modified)
			name, date := join(slot(i), string(m.Path)), unix.NsecToTimespec(now+int64(order))
			if m.Staged != "" { // Git trusts the times in an index that are earlier than its own
				date = unix.NsecToTimespec(m.Modified)
			}
			err := x.scratch.in("date", name, func(e entry) error {
				return unix.UtimesNanoAt(e.dir, e.name, []unix.Timespec{date, date}, unix.AT_SYMLINK_NOFOLLOW)
			})
			info := x.scratch.peek(name)
			if err != nil || info == nil {
				return cmp.Or(err, pathError("lstat", name, unix.ENOENT))
			}
			s.New[j] = markOf(info)
			s.New[j].Path, s.New[j].Staged = m.Path, m.Staged
		}
	}
	return nil
}

// slot names a step's file in the scratch directory. It holds what is new, and after an exchange what was replaced.
func slot(step int) string { return strconv.Itoa(step) }

// aside names the place of what a step has moved away by any other means.
func aside(step int) string { return slot(step) + ".old" }
