package isolate

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sys/glob"
	"github.com/contain/contain/internal/wire"
)

const descriptors = "/proc/self/fd/"

// A home makes the mounts of a [wire.Home], and those inside them. Workloads write its
// private directories, even now, so no link in them is followed.
//
// Its directory also has these:
//
//	points    the mount points that were made in private directories; each sandbox holds a shared lock on it
//	layers/N  the changes to each cache; the one sandbox that uses it holds a lock on it
type home struct {
	sandbox  *wire.Sandbox
	root     *os.Root
	uid, gid int // the user's, where root starts the sandbox for another
	points   int
	layer    string   // this sandbox's
	others   []string // the layers of sandboxes that run, or ran, at the same time as another
}

// openHome takes locks that last as long as the init. It returns nil if s has no home.
func openHome(s *wire.Sandbox) (*home, error) {
	if s.Home == nil {
		return nil, nil //nolint:nilnil // most sandboxes have none
	}
	dir, err := openExactly(s.Home.Dir)
	if err != nil {
		return nil, err
	}
	defer unix.Close(dir)
	var stat unix.Stat_t
	if err := unix.Fstat(dir, &stat); err != nil {
		return nil, err
	}
	h := &home{sandbox: s, uid: int(stat.Uid), gid: int(stat.Gid)}
	if h.root, err = os.OpenRoot(descriptors + strconv.Itoa(dir)); err != nil {
		return nil, err
	}
	if h.points, err = unix.Openat(dir, "points", unix.O_RDWR|unix.O_CREAT|unix.O_APPEND|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0o600); err != nil {
		return nil, err
	}
	h.own(dir, "points")
	if unix.Flock(h.points, unix.LOCK_EX|unix.LOCK_NB) == nil {
		h.removePoints()
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Flock(h.points, unix.LOCK_SH)
	}
	return h, err
}

func (h *home) own(dir int, name string) {
	if h.uid != os.Geteuid() {
		_ = unix.Fchownat(dir, name, h.uid, h.gid, unix.AT_SYMLINK_NOFOLLOW) // or the workload is refused there
	}
}

// removePoints clears what earlier sandboxes mounted on, which would pass for empty files and directories.
func (h *home) removePoints() {
	list, _ := os.ReadFile(descriptors + strconv.Itoa(h.points))
	if len(list) == 0 {
		return
	}
	for _, name := range slices.Backward(strings.Split(string(list), "\x00")) {
		parent, err := h.root.OpenFile(".", unix.O_PATH, 0)
		if err != nil {
			return
		}
		dir, err := openBeneath(int(parent.Fd()), path.Dir(name))
		parent.Close()
		if err != nil {
			continue
		}
		var stat unix.Stat_t
		if base := path.Base(name); unix.Fstatat(dir, base, &stat, unix.AT_SYMLINK_NOFOLLOW) == nil {
			if kind := stat.Mode & unix.S_IFMT; kind == unix.S_IFDIR {
				_ = unix.Unlinkat(dir, base, unix.AT_REMOVEDIR) // it stays if it is in use
			} else if kind == unix.S_IFLNK || stat.Size == 0 {
				_ = unix.Unlinkat(dir, base, 0)
			}
		}
		unix.Close(dir)
	}
	_ = unix.Ftruncate(h.points, 0)
}

func openBeneath(dir int, name string) (int, error) {
	return unix.Openat2(dir, name, &unix.OpenHow{Flags: unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_BENEATH})
}

// makes reports whether m is the home's to make.
func (h *home) makes(m wire.Mount) bool {
	return h != nil && (m.Kind == wire.Cache || slices.ContainsFunc(h.sandbox.Mounts, func(p wire.Mount) bool {
		return p.Kind == wire.Private && glob.Beneath(m.Target, p.Target)
	}))
}

// attach makes the mount m, which follows earlier.
func (h *home) attach(m wire.Mount, earlier []wire.Mount) error {
	var parent wire.Mount
	for _, p := range earlier {
		if glob.Beneath(m.Target, p.Target) && p.Target != m.Target && len(p.Target) > len(parent.Target) && p.Kind != wire.Link && (p.Kind != wire.Private || p.Source != "") {
			parent = p
		}
	}
	point, err := h.makePoint(m, parent)
	if err != nil {
		return err
	}
	defer unix.Close(point)
	switch m.Kind {
	case wire.Link:
		return nil
	case wire.Cache:
		return h.mountCache(m, point, parent.Kind == wire.Private)
	case wire.Private:
		return mountPrivate(m, point)
	default:
		return attach(h.sandbox, m, descriptors+strconv.Itoa(point))
	}
}

func mountPrivate(m wire.Mount, point int) error {
	open := func() (int, error) { return copyTree(m.Source) }
	if m.Source == "" {
		open = func() (int, error) { return copyOf(point) }
	}
	tree, err := open()
	if err != nil {
		return err
	}
	defer unix.Close(tree)
	if err := unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV}); err != nil {
		return err
	}
	return unix.MoveMount(tree, "", point, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
}

// makePoint makes and opens the directory or file on which m goes, or the link that it is.
func (h *home) makePoint(m, parent wire.Mount) (int, error) {
	last := uint32(unix.S_IFDIR)
	if m.Kind == wire.Link {
		last = unix.S_IFLNK
	} else if info, err := os.Lstat(m.Source); err == nil && !info.IsDir() {
		last = unix.S_IFREG
	}
	dir, err := openBeneath(unix.AT_FDCWD, "."+parent.Target)
	if err != nil {
		return 0, err
	}
	names := strings.Split(strings.TrimPrefix(m.Target[len(parent.Target):], "/"), "/")
	for i, name := range names {
		kind := uint32(unix.S_IFDIR)
		if i == len(names)-1 {
			kind = last
		}
		made, err := makeEntry(dir, name, kind, m.Source, parent.Kind == wire.Private)
		if made && parent.Kind == wire.Private {
			h.own(dir, name)
			_, _ = unix.Write(h.points, []byte(strings.TrimPrefix(parent.Source, h.sandbox.Home.Dir+"/")+"/"+path.Join(names[:i+1]...)+"\x00"))
		}
		next := 0
		if err == nil {
			next, err = openBeneath(dir, name)
		}
		unix.Close(dir)
		if err != nil {
			return 0, err
		}
		dir = next
	}
	return dir, nil
}

// makeEntry makes a directory, an empty file or a link to text. In a private directory, what is in the way is renamed.
func makeEntry(dir int, name string, kind uint32, text string, private bool) (made bool, err error) {
	var stat unix.Stat_t
	if unix.Fstatat(dir, name, &stat, unix.AT_SYMLINK_NOFOLLOW) == nil {
		found, _ := os.Readlink(descriptors + strconv.Itoa(dir) + "/" + name)
		if !private || stat.Mode&unix.S_IFMT == kind && (kind != unix.S_IFLNK || found == text) {
			return false, nil
		}
		if err := unix.Renameat(dir, name, dir, name+".displaced-"+strconv.FormatUint(stat.Ino, 10)); err != nil && !errors.Is(err, unix.ENOENT) {
			return false, err
		}
	}
	switch kind {
	case unix.S_IFDIR:
		err = unix.Mkdirat(dir, name, 0o755)
	case unix.S_IFLNK:
		err = unix.Symlinkat(text, dir, name)
	default:
		err = unix.Mknodat(dir, name, unix.S_IFREG, 0) // a sandbox that mounts nothing on it cannot read it
	}
	if errors.Is(err, unix.EEXIST) { // another sandbox is starting
		return false, nil
	}
	return err == nil, err
}

// openDir makes a directory in the home's own, and returns a descriptor that can take a lock.
func (h *home) openDir(name string) (int, error) {
	if h.root.Mkdir(name, 0o755) == nil && h.uid != os.Geteuid() {
		_ = h.root.Lchown(name, h.uid, h.gid) // or the workload is refused there
	}
	dir, err := h.root.OpenFile(name, unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return 0, err
	}
	defer dir.Close()
	return unix.FcntlInt(dir.Fd(), unix.F_DUPFD_CLOEXEC, 3)
}

// takeLayer finds the first layer that is free, since two overlays cannot write to one.
func (h *home) takeLayer() error {
	const mostOthers = 8 // each one slows every lookup
	dir, err := h.openDir("layers")
	if err != nil {
		return err
	}
	unix.Close(dir)
	for n := 0; h.layer == ""; n++ {
		name := "layers/" + strconv.Itoa(n)
		if dir, err = h.openDir(name); err != nil {
			return err
		}
		if err = unix.Flock(dir, unix.LOCK_EX|unix.LOCK_NB); err == nil {
			h.layer = name
			continue
		}
		unix.Close(dir)
		if !errors.Is(err, unix.EWOULDBLOCK) {
			return err
		}
	}
	for n := range mostOthers {
		if name := "layers/" + strconv.Itoa(n); name != h.layer {
			if _, err := h.root.Lstat(name); err != nil {
				break
			}
			h.others = append(h.others, name)
		}
	}
	return nil
}

// mountCache shows the outside's cache, over what sandboxes have added to it, under this one's layer.
func (h *home) mountCache(m wire.Mount, point int, private bool) error {
	if h.layer == "" {
		if err := h.takeLayer(); err != nil {
			return fmt.Errorf("cannot take a layer in %s: %w", h.sandbox.Home.Dir, err)
		}
	}
	var open []int
	defer func() {
		for _, fd := range open {
			unix.Close(fd)
		}
	}()
	named := func(fd int) string {
		open = append(open, fd)
		return descriptors + strconv.Itoa(fd)
	}
	outside, err := openExactly(m.Target)
	if err != nil {
		return err
	}
	// Without volatile, the end of each run would flush the layer's whole file system.
	options := "userxattr,volatile,index=off,xino=off,lowerdir=" + named(outside)
	for _, other := range h.others {
		if dir, err := h.root.OpenFile(other+"/"+m.Source, unix.O_PATH|unix.O_DIRECTORY, 0); err == nil {
			defer dir.Close()
			options += ":" + descriptors + strconv.Itoa(int(dir.Fd()))
		}
	}
	at := descriptors + strconv.Itoa(point)
	if entries, _ := os.ReadDir(at); private && len(entries) > 0 { // from before there was a cache outside
		options += ":" + at
	}
	upper := h.layer + "/" + m.Source
	h.dropStale(upper, m.Target)
	_ = h.root.RemoveAll(upper + ".work/work/incompat") // the mark that volatile leaves
	for _, dir := range [][2]string{{"upperdir", upper}, {"workdir", upper + ".work"}} {
		fd, err := h.openDir(dir[1])
		if err != nil {
			return err
		}
		options += "," + dir[0] + "=" + named(fd)
	}
	err = unix.Mount("overlay", at, "overlay", unix.MS_NOSUID|unix.MS_NODEV, options)
	if private && (errors.Is(err, unix.ENODEV) || errors.Is(err, unix.EINVAL)) {
		return nil // this kernel or file system has no overlays: the tool starts with a cache of its own
	}
	return err
}

// dropStale removes a layer's copy of an index that has since been changed outside, and would hide what is new there.
func (h *home) dropStale(upper, cache string) {
	changed := func(info fs.FileInfo) int64 { return info.Sys().(*syscall.Stat_t).Ctim.Nano() } //nolint:forcetypeassert // on Linux
	for _, index := range h.sandbox.Home.Indexes {
		rest, ok := strings.CutPrefix(index, cache+"/")
		if !ok {
			continue
		}
		layer, err := h.root.OpenRoot(upper)
		if err != nil {
			return
		}
		if info, err := layer.Lstat(rest); err == nil && info.Mode()&(fs.ModeSymlink|fs.ModeNamedPipe) == 0 {
			_ = fs.WalkDir(layer.FS(), rest, func(name string, entry fs.DirEntry, err error) error {
				if err != nil || entry.IsDir() {
					return nil //nolint:nilerr // it stays stale
				}
				ours, err := entry.Info()
				if theirs, outsideErr := os.Lstat(cache + "/" + name); err == nil && outsideErr == nil && changed(theirs) > changed(ours) {
					for _, suffix := range []string{"", "-wal", "-shm", "-journal"} { // SQLite's
						_ = layer.Remove(name + suffix)
					}
				}
				return nil
			})
		}
		layer.Close()
	}
}
