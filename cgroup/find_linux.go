package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/contain/contain/internal/procfs"
)

// Current returns the group of the calling process.
func Current() (Group, error) {
	memberships, err := procfs.ReadFile("/proc/self/cgroup")
	if err != nil {
		return "", err
	}
	member, ok := unifiedPath(string(memberships))
	if !ok {
		return "", errors.New("this host has no cgroup v2 hierarchy")
	}
	table, err := procfs.Mounts()
	if err != nil {
		return "", err
	}
	for _, m := range slices.Backward(unifiedMounts(table)) { // later mounts cover earlier ones
		if g, ok := m.locate(member); ok {
			return g, nil
		}
	}
	return "", fmt.Errorf("no cgroup v2 mount shows this process's cgroup, %s", member)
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

func (m mount) locate(member string) (Group, bool) {
	hidden, rest, ok := m.route(member)
	top, err := Open(m.point)
	if !ok || err != nil {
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
