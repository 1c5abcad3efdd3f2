package isolate

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sys/descriptor"
	"github.com/contain/contain/internal/sys/glob"
	"github.com/contain/contain/internal/wire"
)

const inert = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC

// setUpNamespaces fills the new namespaces. s is nil for a PID namespace alone.
func setUpNamespaces(s *wire.Sandbox) (*coverer, error) {
	// No mount may travel outwards. A sandbox takes none inwards either, since it would be writable.
	propagation := uintptr(unix.MS_SLAVE)
	if s != nil {
		propagation = unix.MS_PRIVATE
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|propagation, ""); err != nil {
		return nil, fmt.Errorf("cannot mount in the new namespace: %w", err)
	}
	if s == nil {
		if err := unix.Mount("proc", "/proc", "proc", inert, ""); err != nil {
			return nil, fmt.Errorf("cannot mount /proc: %w", err)
		}
		return nil, nil //nolint:nilnil // there is nothing to cover
	}
	if s.NetworkNamespace {
		if err := raiseLoopback(); err != nil {
			return nil, fmt.Errorf("cannot bring up the loopback interface: %w", err)
		}
	}
	defer unix.Umask(unix.Umask(0o022))
	if err := enterRoot(s.Mounts[0]); err != nil {
		return nil, fmt.Errorf("cannot mount a new root: %w", err)
	}
	covers, err := newCoverer(s.Guard, "./proc")
	if err != nil {
		return nil, fmt.Errorf("cannot mount the files of covers: %w", err)
	}
	if err := replaceRoot(s); err != nil {
		return nil, err
	}
	if err := covers.begin(); err != nil {
		return nil, err
	}
	return covers, reopenNullStreams()
}

// reopenNullStreams swaps each stream that is the null device for the sandbox's
// own. The caller's is on a writable mount, where root could change its mode.
func reopenNullStreams() error {
	var null, stat unix.Stat_t
	if unix.Stat(os.DevNull, &null) != nil {
		return nil //nolint:nilerr // a trial has no devices
	}
	for stream := range 3 {
		if !descriptor.Inheritable(stream) || unix.Fstat(stream, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFCHR || stat.Rdev != null.Rdev {
			continue
		}
		fd, err := unix.Open(os.DevNull, unix.O_RDWR|unix.O_CLOEXEC, 0)
		if err == nil {
			err = unix.Dup3(fd, stream, 0)
			unix.Close(fd)
		}
		if err != nil {
			return &os.PathError{Op: "open", Path: os.DevNull, Err: err}
		}
	}
	return nil
}

func raiseLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
}

// replaceRoot builds the sandbox's file system and makes it the only one.
//
// The new root is mounted on top of the old, which a process goes on using until
// it pivots. Meanwhile absolute paths lead outside, and relative ones inside.
func replaceRoot(s *wire.Sandbox) error {
	mounts := s.Mounts
	home, err := openHome(s)
	if err != nil {
		return fmt.Errorf("cannot use the private home in %s: %w", s.Home.Dir, err)
	} else if home != nil {
		defer home.root.Close()
	}
	for i, m := range mounts[1:] {
		if home.makes(m) {
			err = home.attach(m, mounts[:i+1])
		} else {
			err = attach(s, m, "."+m.Target)
		}
		if err != nil {
			return fmt.Errorf("cannot mount %s: %w", m.Target, err)
		}
	}
	if slices.Contains(mounts, wire.Mount{Kind: wire.Scaffold, Target: "/dev"}) {
		if err := showTerminal(); err != nil {
			return fmt.Errorf("cannot mount the terminal: %w", err)
		}
	}
	for _, m := range mounts {
		if m.Kind != wire.Scaffold {
			continue
		}
		if err := unix.MountSetattr(unix.AT_FDCWD, "."+m.Target, 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err != nil {
			return fmt.Errorf("cannot make %s read-only: %w", m.Target, err)
		}
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return os.NewSyscallError("pivot_root", err)
	}
	return os.NewSyscallError("umount", unix.Unmount(".", unix.MNT_DETACH))
}

func enterRoot(m wire.Mount) error {
	open := func() (int, error) { return clone(m) }
	if m.Kind == wire.Scaffold {
		open = func() (int, error) { return newMemory("755") }
	}
	root, err := open()
	if err != nil {
		return err
	}
	defer unix.Close(root)
	if err := unix.MoveMount(root, "", unix.AT_FDCWD, "/", unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
		return err
	}
	return unix.Fchdir(root)
}

func newMemory(mode string) (int, error) {
	fs, err := unix.Fsopen("tmpfs", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return 0, err
	}
	defer unix.Close(fs)
	if err := errors.Join(unix.FsconfigSetString(fs, "mode", mode), unix.FsconfigCreate(fs)); err != nil {
		return 0, err
	}
	return unix.Fsmount(fs, unix.FSMOUNT_CLOEXEC, unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NODEV)
}

// clone returns a detached copy of the mounts at and beneath the source.
func clone(m wire.Mount) (int, error) {
	tree, err := unix.OpenTree(unix.AT_FDCWD, m.Source, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE|unix.AT_SYMLINK_NOFOLLOW)
	if err != nil {
		return 0, err
	}
	attr := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_NOSUID}
	if m.Kind == wire.ReadOnly {
		attr.Attr_set |= unix.MOUNT_ATTR_RDONLY
	}
	if !glob.Beneath(m.Source, "/dev") {
		attr.Attr_set |= unix.MOUNT_ATTR_NODEV
	}
	if err := unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &attr); err != nil {
		unix.Close(tree)
		return 0, err
	}
	return tree, nil
}

func attach(s *wire.Sandbox, m wire.Mount, at string) error {
	switch m.Kind {
	case wire.ReadOnly, wire.Writable:
		if err := bind(m, at); err != nil || m.Kind == wire.Writable || m.Target != "/sys" || !s.NetworkNamespace {
			return err
		}
		return mountSys(s, at)
	case wire.Link:
		return create(at, func() error { return unix.Symlink(m.Source, at) })
	case wire.Scaffold:
		return mountNew("tmpfs", at, inert, "mode=755")
	case wire.Proc:
		return mountProc(s, at)
	case wire.Layered:
		return mountLayer(s, m, at)
	case wire.Terminals:
		return mountNew("devpts", at, inert&^unix.MS_NODEV, "newinstance,ptmxmode=666,mode=620")
	case wire.Memory:
		options := "mode=1777"
		if m.Size > 0 { // empty files take memory too
			options += fmt.Sprintf(",size=%d,nr_inodes=%d", m.Size, max(m.Size>>10, 1024))
		}
		return mountNew("tmpfs", at, inert&^unix.MS_NOEXEC, options)
	case wire.Private, wire.Cache: // a home makes these
	}
	return fmt.Errorf("unknown kind of mount %d", m.Kind)
}

func bind(m wire.Mount, at string) error {
	tree, err := clone(m)
	if err != nil {
		return err
	}
	defer unix.Close(tree)
	var stat unix.Stat_t
	if err := unix.Fstat(tree, &stat); err != nil {
		return err
	}
	if stat.Mode&unix.S_IFMT == unix.S_IFDIR {
		err = mkdir(at)
	} else {
		err = create(at, func() error { return unix.Mknod(at, unix.S_IFREG|0o444, 0) })
	}
	if err != nil {
		return err
	}
	flags := unix.MOVE_MOUNT_F_EMPTY_PATH
	if strings.HasPrefix(at, descriptors) {
		flags |= unix.MOVE_MOUNT_T_SYMLINKS
	}
	return unix.MoveMount(tree, "", unix.AT_FDCWD, at, flags)
}

func mountNew(fstype, at string, flags uintptr, options string) error {
	if err := mkdir(at); err != nil {
		return err
	}
	return unix.Mount(fstype, at, fstype, flags, options)
}

func mkdir(path string) error { return create(path, func() error { return unix.Mkdir(path, 0o755) }) }

// create calls makeNode, with path's parents in place. It is no error if path exists.
func create(path string, makeNode func() error) error {
	err := makeNode()
	if slash := strings.LastIndexByte(path, '/'); errors.Is(err, unix.ENOENT) && slash > 1 {
		if err = mkdir(path[:slash]); err == nil {
			err = makeNode()
		}
	}
	if errors.Is(err, unix.EEXIST) {
		return nil
	}
	return err
}

// showTerminal gives the workload's terminal a name inside, where ttyname(3)
// finds it. The sandbox's /dev/pts holds only the terminals made there.
func showTerminal() error {
	for stream := range 3 {
		if _, err := unix.IoctlGetTermios(stream, unix.TCGETS); err != nil {
			continue
		}
		name, _ := os.Readlink("/proc/self/fd/" + strconv.Itoa(stream))
		var named, open unix.Stat_t
		if unix.Stat(name, &named) == nil && unix.Fstat(stream, &open) == nil && named.Dev == open.Dev && named.Ino == open.Ino {
			return bind(wire.Mount{Kind: wire.ReadOnly, Source: name}, "./dev/console")
		}
	}
	return nil
}
