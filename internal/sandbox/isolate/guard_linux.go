package isolate

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/wire"
)

// applyGuard takes access away from the sandbox's file system, which is the root by now.
func applyGuard(g *wire.Guard) error {
	if g == nil {
		return nil
	}
	for _, pins := range g.Pins {
		if err := pin(pins); err != nil {
			return fmt.Errorf("cannot hold the parents of a protected path in %s: %w", pins.Mount, err)
		}
	}
	reopened := map[string]int{}
	for _, c := range g.Covers {
		if c.Kind != wire.Reopened {
			continue
		}
		tree, err := copyTree(c.Path)
		if err != nil {
			return fmt.Errorf("cannot keep %s writable: %w", c.Path, err)
		}
		defer unix.Close(tree)
		reopened[c.Path] = tree
	}
	for _, c := range g.Covers {
		var err error
		if c.Kind == wire.Reopened {
			err = mountAt(reopened[c.Path], c.Path)
		} else {
			err = cover(c)
		}
		// What the sandbox does not have needs no cover.
		if err != nil && !errors.Is(err, unix.ENOENT) {
			return fmt.Errorf("cannot protect %s: %w", c.Path, err)
		}
	}
	return nil
}

// pin makes each path a mount point, which cannot be renamed or removed. That holds
// through every mount of the file system, so the pins are then buried under a copy
// that lacks them. Left in sight, they would fail a rename across them with EXDEV.
func pin(pins wire.Pins) error {
	plain, err := copyTree(pins.Mount)
	if err != nil {
		return err
	}
	defer unix.Close(plain)
	for _, path := range pins.Paths {
		tree, err := copyTree(path)
		if errors.Is(err, unix.ENOENT) {
			continue
		} else if err != nil {
			return err
		}
		err = mountAt(tree, path)
		unix.Close(tree)
		if err != nil {
			return err
		}
	}
	return mountAt(plain, pins.Mount)
}

func cover(c wire.Cover) error {
	at, err := openExactly(c.Path)
	if err != nil {
		return err
	}
	defer unix.Close(at)
	var stat unix.Stat_t
	if err := unix.Fstat(at, &stat); err != nil {
		return err
	}
	var tree int
	attr := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY | unix.MOUNT_ATTR_NODEV}
	switch {
	case c.Kind == wire.Frozen:
		tree, err = copyOf(at)
	case stat.Mode&unix.S_IFMT == unix.S_IFDIR:
		tree, err = newMemory("0")
	default:
		// A device that cannot be opened: reading it fails, where an empty file would
		// pass for the real one, and programs that look for a regular file skip it.
		if tree, err = copyTree(os.DevNull); err != nil {
			return failure(os.DevNull, err)
		}
	}
	if err != nil {
		return err
	}
	defer unix.Close(tree)
	if err := unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &attr); err != nil {
		return err
	}
	return unix.MoveMount(tree, "", at, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
}

// openExactly follows no link, so that another workload in the same tree cannot divert a cover.
func openExactly(path string) (int, error) {
	return unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
}

func copyOf(fd int) (int, error) {
	return unix.OpenTree(fd, "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE|unix.AT_EMPTY_PATH)
}

func copyTree(path string) (int, error) {
	fd, err := openExactly(path)
	if err != nil {
		return 0, err
	}
	defer unix.Close(fd)
	return copyOf(fd)
}

func mountAt(tree int, path string) error {
	at, err := openExactly(path)
	if err != nil {
		return err
	}
	defer unix.Close(at)
	return unix.MoveMount(tree, "", at, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
}
