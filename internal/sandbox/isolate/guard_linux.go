package isolate

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sys/glob"
	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/wire"
)

// A coverer takes access away from a sandbox's file system: at the start, and again for its guard.
type coverer struct {
	*wire.Guard
	files  int            // a file system that the workload cannot see, for the files of covers
	made   int            // how many it holds
	buried map[string]int // the mounts that hold the pins
}

// newCoverer needs a directory of the new root on which something else is yet to be mounted.
func newCoverer(g *wire.Guard, under string) (*coverer, error) {
	if g == nil {
		return nil, nil //nolint:nilnil // there is nothing to cover
	}
	files, err := newMemory("700")
	if err == nil {
		err = cmp.Or(mkdir(under), unix.MoveMount(files, "", unix.AT_FDCWD, under, unix.MOVE_MOUNT_F_EMPTY_PATH))
	}
	return &coverer{Guard: g, files: files, buried: map[string]int{}}, err
}

// begin mounts the pins and covers. The sandbox's file system is the root by now.
func (c *coverer) begin() error {
	if c == nil {
		return nil
	}
	for _, pins := range c.Pins {
		if err := c.bury(pins); err != nil {
			return fmt.Errorf("cannot hold the parents of a protected path in %s: %w", pins.Mount, err)
		}
	}
	return c.apply(c.Covers)
}

func (c *coverer) apply(covers []wire.Cover) error {
	reopened := map[string]int{}
	for _, cover := range covers {
		if cover.Kind != wire.Reopened {
			continue
		}
		tree, err := copyTree(cover.Path)
		if err != nil {
			return fmt.Errorf("cannot keep %s writable: %w", cover.Path, err)
		}
		defer unix.Close(tree)
		reopened[cover.Path] = tree
	}
	for _, cover := range covers {
		var err error
		if cover.Kind == wire.Reopened {
			err = mountAt(reopened[cover.Path], cover.Path)
		} else {
			err = c.cover(cover)
		}
		// What the sandbox does not have needs no cover.
		if err != nil && !errors.Is(err, unix.ENOENT) {
			return fmt.Errorf("cannot protect %s: %w", cover.Path, err)
		}
	}
	return nil
}

// bury makes each path a mount point, which cannot be renamed or removed. That holds
// through every mount of the file system, so the pins are then buried under a copy
// that lacks them. Left in sight, they would fail a rename across them with EXDEV.
func (c *coverer) bury(pins wire.Pins) error {
	mount, err := openExactly(pins.Mount)
	if err != nil {
		return err
	}
	c.buried[pins.Mount] = mount
	plain, err := copyOf(mount)
	if err != nil {
		return err
	}
	defer unix.Close(plain)
	for _, path := range pins.Paths {
		if err := pin(mount, path[len(pins.Mount):]); err != nil {
			return err
		}
	}
	return mountAt(plain, pins.Mount)
}

func pin(mount int, path string) error {
	at, err := unix.Openat2(mount, "./"+path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if errors.Is(err, unix.ENOENT) {
		return nil
	} else if err != nil {
		return err
	}
	defer unix.Close(at)
	if isMount(at) {
		return nil
	}
	tree, err := copyOf(at)
	if err != nil {
		return err
	}
	defer unix.Close(tree)
	return unix.MoveMount(tree, "", at, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
}

func isMount(fd int) bool {
	var stat unix.Statx_t
	return unix.Statx(fd, "", unix.AT_EMPTY_PATH, 0, &stat) == nil && stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
}

func (c *coverer) cover(cover wire.Cover) error {
	at, err := openExactly(cover.Path)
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
	switch isDir := stat.Mode&unix.S_IFMT == unix.S_IFDIR; {
	case cover.Kind == wire.Frozen:
		tree, err = copyOf(at)
	case cover.Kind == wire.Bound:
		attr.Attr_set = unix.MOUNT_ATTR_NODEV
		if tree, err = copyTree(cover.Text); err != nil {
			return failure(cover.Text, err)
		}
	case isDir:
		tree, err = newMemory("0")
	case cover.Kind != wire.Hidden:
		tree, err = c.newFile(cover)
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

// newFile returns a detached mount of the file or link that a cover describes.
func (c *coverer) newFile(cover wire.Cover) (int, error) {
	c.made++
	name := strconv.Itoa(c.made)
	if cover.Kind == wire.Linked {
		if err := unix.Symlinkat(cover.Text, c.files, name); err != nil {
			return 0, err
		}
	} else {
		fd, err := unix.Openat(c.files, name, unix.O_WRONLY|unix.O_CREAT|unix.O_CLOEXEC, 0)
		if err != nil {
			return 0, err
		}
		file := os.NewFile(uintptr(fd), name)
		_, err = file.WriteString(cover.Text)
		if err := errors.Join(err, file.Chmod(0o444), file.Close()); err != nil {
			return 0, err
		}
	}
	return unix.OpenTree(c.files, name, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_SYMLINK_NOFOLLOW)
}

// serve answers the guard from a thread of its own, which keeps its capabilities and
// stays out of the Landlock domain. Call it before the main thread is restricted.
func (c *coverer) serve(changesUser bool) error {
	if c == nil || c.Socket == nil {
		return nil
	}
	conn := wire.Open[wire.Repaired, wire.Repair](int(c.Socket.Fd()), false)
	ready := make(chan error)
	go func() {
		runtime.LockOSThread()
		if !changesUser {
			ready <- nil
		} else {
			const noSetuidFixup = 1 << 2 // every thread changes its user
			ready <- os.NewSyscallError("prctl(PR_SET_SECUREBITS)", unix.Prctl(unix.PR_SET_SECUREBITS, noSetuidFixup, 0, 0, 0))
		}
		var orphans reaped
		for {
			repair, err := conn.Receive()
			if err != nil { // the supervisor ends a sandbox whose guard has died
				select {}
			}
			reply := wire.Repaired{Failed: wire.Fail(wire.Supervising, c.repair(repair.Covers)), Activity: activity()}
			if repair.LastRun {
				reply.LastRun = lastRun()
			}
			reply.LastRun = max(reply.LastRun, orphans.last())
			_ = conn.Send(reply) // a failure shows at the next
		}
	}()
	return <-ready
}

// repair mounts the covers that are new, or that the kernel dropped when a process outside replaced their files.
func (c *coverer) repair(covers []wire.Cover) error {
	covers = slices.DeleteFunc(covers, func(cover wire.Cover) bool {
		if inPlace(unix.AT_FDCWD, cover.Path, cover.Kind) { // as all are around most commands, so it is worth asking in one call
			return true
		}
		at, err := openExactly(cover.Path)
		if err != nil {
			return true
		}
		defer unix.Close(at)
		return inPlace(at, "", cover.Kind)
	})
	err := c.apply(covers)
	for _, cover := range covers {
		for mount, fd := range c.buried {
			for end := len(mount) + 1; glob.Beneath(cover.Path, mount) && end < len(cover.Path); end++ {
				if cover.Path[end] == '/' {
					err = cmp.Or(err, pin(fd, cover.Path[len(mount):end]))
				}
			}
		}
	}
	return err
}

// inPlace reports whether a path has a cover, and one that hides it if it is to be hidden.
func inPlace(dir int, path string, kind wire.CoverKind) bool {
	var stat unix.Statx_t
	err := unix.Statx(dir, path, unix.AT_EMPTY_PATH|unix.AT_SYMLINK_NOFOLLOW|unix.AT_NO_AUTOMOUNT, unix.STATX_TYPE|unix.STATX_MODE, &stat)
	hides := stat.Mode&unix.S_IFMT == unix.S_IFCHR || stat.Mode == unix.S_IFDIR
	return err == nil && stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0 && (kind != wire.Hidden || hides)
}

// activity is [wire.Repaired.Activity]. It sums up the time that each process has had, and the last PID that was given out.
func activity() (sum uint64) {
	last := func() string {
		load, _ := procfs.ReadFile("/proc/loadavg")
		return string(load[bytes.LastIndexByte(load, ' ')+1:])
	}
	before := last()
	names := procfs.Names("/proc")
	if names == nil {
		return uint64(time.Now().UnixNano())
	}
	for _, name := range names {
		pid, err := strconv.Atoi(name)
		if _, guest := guests.Load(pid); err != nil || pid == 1 || guest {
			continue
		}
		const scheduled = 2 // CPUCLOCK_SCHED
		var used unix.Timespec
		_ = unix.ClockGettime(int32(^pid<<3|scheduled), &used) // one that has just gone counts as 0, which is a change
		sum = sum*31 + uint64(used.Nano()) + uint64(pid)
	}
	if sum == 0 && before == last() { // or a process may have forked and exited under the list
		return 0
	}
	pid, _ := strconv.ParseUint(strings.TrimSpace(last()), 10, 64)
	return sum*31 + pid
}

// lastRun is [wire.Repaired.LastRun] for the processes that are there. One that has gone woke its parent.
func lastRun() int64 {
	var pids []int
	for s := range procfs.All() {
		if s.PID != 1 {
			pids = append(pids, s.PID)
		}
	}
	return procfs.LastRun(pids).UnixNano()
}

// reaped follows the init's own children, whose exits wake no process of the workload.
type reaped struct{ faults, at int64 }

// last returns a time after which none has been reaped.
func (r *reaped) last() int64 {
	var used unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_CHILDREN, &used)       // cannot fail
	if faults := int64(used.Minflt); faults != r.faults { //nolint:unconvert // it has 32 bits on some machines
		r.faults, r.at = faults, time.Now().UnixNano()
	}
	return r.at
}

// guests holds the PIDs of the supervisors that the init has started for a job's commands.
var guests sync.Map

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
