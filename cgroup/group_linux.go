package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sys/procfs"
)

// A Group is a cgroup, named by the absolute path of its directory. Methods that
// read or kill cover the groups beneath it too.
type Group string

// Open returns the group whose directory is dir, after checking that it is one.
func Open(dir string) (Group, error) {
	if !path.IsAbs(dir) {
		return "", fmt.Errorf("cgroup %s: not an absolute path", dir)
	}
	var filesystem unix.Statfs_t
	if err := unix.Statfs(dir+"/.", &filesystem); err != nil {
		return "", &fs.PathError{Op: "open cgroup", Path: dir, Err: err}
	}
	if filesystem.Type != unix.CGROUP2_SUPER_MAGIC && filesystem.Type != unix.CGROUP_SUPER_MAGIC {
		return "", fmt.Errorf("%s is not on a cgroup file system", dir)
	}
	return Group(path.Clean(dir)), nil
}

// Child names a group directly beneath g, which need not exist.
func (g Group) Child(name string) Group { return Group(g.File(name)) }

// File returns the path of one of the group's files, such as "memory.max".
func (g Group) File(name string) string { return string(g) + "/" + name }

// Parent names the group above g.
func (g Group) Parent() Group { return Group(path.Dir(string(g))) }

// Create makes the group. Its parent must exist, and it must not.
func (g Group) Create() error {
	if _, err := Open(string(g.Parent())); err != nil {
		return err
	}
	return os.Mkdir(string(g), 0o755)
}

// Add moves a running process into the group, without its existing children.
// That takes milliseconds; prefer [Group.StartProcess].
func (g Group) Add(pid int) error {
	return g.write("cgroup.procs", strconv.Itoa(pid))
}

// Children lists the groups directly beneath g.
func (g Group) Children() ([]Group, error) {
	// A directory's link count tells for the price of one call that it has none.
	var stat unix.Stat_t
	if err := unix.Stat(string(g), &stat); err == nil && stat.Nlink == 2 {
		return nil, nil
	}
	entries, err := os.ReadDir(string(g))
	var children []Group
	for _, entry := range entries {
		if entry.IsDir() {
			children = append(children, g.Child(entry.Name()))
		}
	}
	return children, err
}

// PIDs lists the processes in the group. An exiting process can be missing, so
// only [Group.Populated] can tell that it is empty.
func (g Group) PIDs() ([]int, error) {
	list, err := g.read("cgroup.procs")
	// A threaded group has no list of its own: its domain's covers it.
	if err != nil && !errors.Is(err, unix.EOPNOTSUPP) {
		return nil, err
	}
	var pids []int
	for _, pid := range procfs.Numbers(list) {
		if pid > 0 { // 0 stands for a process outside the caller's PID namespace
			pids = append(pids, pid)
		}
	}
	children, err := g.Children()
	for _, child := range children {
		more, childErr := child.PIDs()
		if !removed(childErr) {
			err = errors.Join(err, childErr)
		}
		pids = append(pids, more...)
	}
	return pids, err
}

// Remove deletes the group, deepest first. It fails while any process is
// inside, and succeeds if the group is already gone.
func (g Group) Remove() error {
	if err := g.removeTied(); err != nil {
		return err
	}
	return g.remove(Group.Remove)
}

func (g Group) remove(removeChild func(Group) error) error {
	err := unix.Rmdir(string(g))
	if errors.Is(err, unix.EBUSY) {
		children, _ := g.Children() // the second rmdir reports what this hides
		for _, child := range children {
			if err := removeChild(child); err != nil {
				return err
			}
		}
		err = unix.Rmdir(string(g))
	}
	if errors.Is(err, unix.EROFS) && removed(unix.Access(string(g), unix.F_OK)) {
		return nil // a read-only mount refuses before it looks
	}
	if err != nil && !removed(err) {
		return &fs.PathError{Op: "remove cgroup", Path: string(g), Err: err}
	}
	return nil
}

// Counters reads a file of "key number" lines, such as cpu.stat or memory.events.
// A file that holds one number, such as memory.peak, gives it under the key "".
// The error matches [fs.ErrNotExist] if the kernel or the group lacks the file.
func (g Group) Counters(name string) (map[string]uint64, error) {
	data, err := g.read(name)
	if err != nil {
		return nil, err
	}
	counters := map[string]uint64{}
	for line := range strings.Lines(string(data)) {
		space := strings.LastIndexByte(line, ' ')
		if n, err := strconv.ParseUint(strings.TrimSpace(line[space+1:]), 10, 64); err == nil {
			counters[line[:max(space, 0)]] = n
		}
	}
	return counters, nil
}

func (g Group) read(name string) ([]byte, error) { return procfs.ReadFile(g.File(name)) }

func (g Group) write(name, value string) error { return procfs.WriteFile(g.File(name), value) }

// removed reports whether err says that a group went away, before or during the call.
func removed(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENODEV)
}
