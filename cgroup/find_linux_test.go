package cgroup

import (
	"slices"
	"strings"
	"testing"

	"github.com/contain/contain/internal/sys/procfs"
)

func TestUnifiedMounts(t *testing.T) {
	got := unifiedMounts([]procfs.Mount{
		{Root: "/", Point: "/sys/fs/cgroup/memory", Type: "cgroup"},
		{Root: "/", Point: "/sys/fs/cgroup/unified", Type: "cgroup2"},
		{Root: "/a", Point: "/mnt", Type: "cgroup2"},
	})
	if want := []mount{{"/", "/sys/fs/cgroup/unified"}, {"/a", "/mnt"}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestRoute(t *testing.T) {
	for _, c := range []struct {
		name, root, member string
		hidden             int
		rest               string
		ok                 bool
	}{
		{"whole hierarchy", "/", "/system.slice/a.service", 0, "system.slice/a.service", true},
		{"bind mount of a subtree", "/docker/abc", "/docker/abc/init", 0, "init", true},
		{"another subtree", "/docker/abc", "/docker/abcd", 0, "", false},
		{"mounted before entering a namespace", "/../..", "/leaf", 2, "leaf", true},
		{"moved out of the namespace", "/", "/../other", 0, "", false},
		{"moved out, but in sight", "/..", "/../other", 0, "other", true},
	} {
		hidden, rest, ok := mount{root: c.root}.route(c.member)
		if hidden != c.hidden || rest != c.rest || ok != c.ok {
			t.Errorf("%s: got %d, %q, %t", c.name, hidden, rest, ok)
		}
	}
}

func FuzzRoute(f *testing.F) {
	f.Add("/a b", "0::/a b/c\n")
	f.Fuzz(func(t *testing.T, root, memberships string) {
		member, _ := unifiedPath(memberships)
		if _, rest, ok := (mount{root: root}).route(member); ok && slices.Contains(strings.Split(rest, "/"), "..") {
			t.Errorf("the route %q leaves the mount", rest)
		}
	})
}
