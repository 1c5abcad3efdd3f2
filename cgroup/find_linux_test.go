package cgroup

import (
	"slices"
	"strings"
	"testing"
)

const hybridMounts = `25 24 0:22 / /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory
26 24 0:23 / /sys/fs/cgroup/unified rw shared:5 - cgroup2 cgroup2 rw
27 24 0:23 /a\040b /mnt/with\040space rw - cgroup2 none rw
`

func TestParseMounts(t *testing.T) {
	want := []mount{{"/", "/sys/fs/cgroup/unified"}, {"/a b", "/mnt/with space"}}
	if got := parseMounts(hybridMounts); !slices.Equal(got, want) {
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

func FuzzParseMounts(f *testing.F) {
	f.Add(hybridMounts, "0::/a b/c\n")
	f.Fuzz(func(t *testing.T, table, memberships string) {
		member, _ := unifiedPath(memberships)
		for _, m := range parseMounts(table) {
			if _, rest, ok := m.route(member); ok && slices.Contains(strings.Split(rest, "/"), "..") {
				t.Errorf("the route %q leaves the mount", rest)
			}
		}
	})
}
