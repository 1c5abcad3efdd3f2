package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sys/procfs"
)

// Current returns the group of the calling process.
func Current() (Group, error) {
	member, err := membership("self")
	if err != nil {
		return "", err
	}
	if last := lastFound.Load(); last != nil && last.member == member && last.dir == identify(last.group) {
		return last.group, nil
	}
	g, err := find(member, true)
	if err == nil {
		lastFound.Store(&sighting{member: member, group: g, dir: identify(g)})
	}
	return g, err
}

// Of returns the group of another process.
func Of(pid int) (Group, error) {
	member, err := membership(strconv.Itoa(pid))
	if err != nil {
		return "", err
	}
	return find(member, false)
}

// lastFound spares Current the mount table, which can take longer to read than a short command to run.
var lastFound atomic.Pointer[sighting]

// A sighting holds for as long as the membership and the directory stay the same.
type sighting struct {
	member string
	group  Group
	dir    inode
}

type inode struct{ device, number uint64 }

func identify(g Group) inode {
	var stat unix.Stat_t
	_ = unix.Stat(string(g), &stat)          // zero stands for none
	return inode{uint64(stat.Dev), stat.Ino} //nolint:unconvert // it is 32 bits on some systems
}

// membership returns the path of a process's group, as the caller's cgroup namespace shows it.
func membership(process string) (string, error) {
	memberships, err := procfs.ReadFile("/proc/" + process + "/cgroup")
	if err != nil {
		return "", err
	}
	member, ok := unifiedPath(string(memberships))
	if !ok {
		return "", errors.New("this machine has no cgroup v2 hierarchy")
	}
	return member, nil
}

// find returns the directory for a membership. Only the caller's own can be
// searched for beneath names that its namespace conceals.
func find(member string, own bool) (Group, error) {
	table, err := procfs.Mounts()
	if err != nil {
		return "", err
	}
	for _, m := range slices.Backward(unifiedMounts(table)) { // later mounts cover earlier ones
		if g, ok := m.locate(member, own); ok {
			return g, nil
		}
	}
	return "", fmt.Errorf("no cgroup v2 mount shows the cgroup %s", member)
}

func unifiedPath(memberships string) (string, bool) {
	for line := range strings.Lines(memberships) {
		if member, ok := strings.CutPrefix(line, "0::"); ok {
			return strings.TrimSuffix(member, "\n"), true
		}
	}
	return "", false
}

// A mount shows the group root at the directory point. Like a membership, root is
// relative to the caller's cgroup namespace, and may begin with "..".
type mount struct{ root, point string }

// unifiedMounts picks out those of the cgroup v2 hierarchy.
func unifiedMounts(table []procfs.Mount) []mount {
	var mounts []mount
	for _, m := range table {
		if m.Type == "cgroup2" {
			mounts = append(mounts, mount{root: m.Root, point: m.Point})
		}
	}
	return mounts
}

// route tells how to reach member from the mount point: down through as many
// levels as hidden, whose names the namespace conceals, and then along rest.
func (m mount) route(member string) (hidden int, rest string, ok bool) {
	isSlash := func(r rune) bool { return r == '/' }
	from, to := strings.FieldsFunc(m.root, isSlash), strings.FieldsFunc(member, isSlash)
	for len(from) > 0 && len(to) > 0 && from[0] == to[0] {
		from, to = from[1:], to[1:]
	}
	named := func(level string) bool { return level != ".." }
	if slices.ContainsFunc(from, named) || slices.Contains(to, "..") {
		return 0, "", false
	}
	return len(from), path.Join(to...), true
}

func (m mount) locate(member string, own bool) (Group, bool) {
	hidden, rest, ok := m.route(member)
	top, err := Open(m.point)
	if !ok || err != nil || (hidden > 0 && !own) {
		return "", false
	}
	if hidden == 0 {
		g, err := Open(path.Join(m.point, rest))
		return g, err == nil
	}
	return top.search(hidden, rest)
}

// search finds the caller's group at rest beneath some group depth levels below g.
func (g Group) search(depth int, rest string) (Group, bool) {
	if depth == 0 {
		g = Group(path.Join(string(g), rest))
		return g, g.holdsCaller()
	}
	children, _ := g.Children() // an unreadable branch cannot be used anyway
	for _, child := range children {
		if found, ok := child.search(depth-1, rest); ok {
			return found, true
		}
	}
	return "", false
}

func (g Group) holdsCaller() bool {
	list, _ := g.read("cgroup.procs")
	return slices.Contains(procfs.Numbers(list), os.Getpid())
}
