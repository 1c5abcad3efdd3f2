package sandbox

import (
	"cmp"
	"slices"
	"strings"

	"github.com/contain/contain/internal/isolate"
)

// view returns the file system of a sandbox with namespaces: the layout, and
// nothing else. It also returns where the temporary directory appears.
func (l *layout) view(tempDir string, keepPath bool) (mounts []isolate.Mount, tempInside string) {
	mounts = []isolate.Mount{{Kind: isolate.Scaffold, Target: "/"}}
	if !l.opensBeneathRoot("/dev") {
		mounts = append(mounts,
			isolate.Mount{Kind: isolate.Scaffold, Target: "/dev"},
			isolate.Mount{Kind: isolate.Link, Target: "/dev/fd", Source: "/proc/self/fd"},
			isolate.Mount{Kind: isolate.Link, Target: "/dev/stdin", Source: "fd/0"},
			isolate.Mount{Kind: isolate.Link, Target: "/dev/stdout", Source: "fd/1"},
			isolate.Mount{Kind: isolate.Link, Target: "/dev/stderr", Source: "fd/2"},
			isolate.Mount{Kind: isolate.Link, Target: "/dev/ptmx", Source: "pts/ptmx"})
	}
	mounts = append(mounts, isolate.Mount{Kind: isolate.Terminals, Target: "/dev/pts"}, isolate.Mount{Kind: isolate.Proc, Target: "/proc"})
	if !l.opensBeneathRoot("/dev/shm") && !l.opensInside("/dev/shm") {
		mounts = append(mounts, isolate.Mount{Kind: isolate.Memory, Target: "/dev/shm"})
	}

	// Many programs insist on /tmp. It can be private only if nothing else is to
	// be seen there, since Landlock would extend the right to write to all of it.
	tempInside = tempDir
	if !keepPath && !l.opensBeneathRoot("/tmp") && !l.opensInside("/tmp") && !l.opens("/") {
		tempInside = "/tmp"
	}
	mounts = append(mounts, isolate.Mount{Kind: isolate.Writable, Target: tempInside, Source: tempDir})

	for _, o := range l.openings {
		m := isolate.Mount{Kind: isolate.ReadOnly, Target: o.path, Source: o.path} // a device can be written even so
		if o.access == writable {
			m.Kind = isolate.Writable
		}
		if !beneath(o.path, "/proc") && !beneath(o.path, "/dev/pts") && o.path != "/dev/ptmx" {
			mounts = append(mounts, m)
		}
	}
	for path, text := range l.links {
		mounts = append(mounts, isolate.Mount{Kind: isolate.Link, Target: path, Source: text})
	}
	return prune(mounts), tempInside
}

func (l *layout) opens(path string) bool {
	return slices.ContainsFunc(l.openings, func(o opening) bool { return o.path == path })
}

// opensBeneathRoot reports whether path is opened by something narrower than "/".
func (l *layout) opensBeneathRoot(path string) bool {
	return slices.ContainsFunc(l.openings, func(o opening) bool { return o.path != "/" && beneath(path, o.path) })
}

func (l *layout) opensInside(dir string) bool {
	for path := range l.links {
		if beneath(path, dir) {
			return true
		}
	}
	return slices.ContainsFunc(l.openings, func(o opening) bool { return beneath(o.path, dir) })
}

// prune puts parents first, and drops each mount that adds nothing to the one it lies in.
func prune(mounts []isolate.Mount) []isolate.Mount {
	// At one target the more open mount comes first, and so stays.
	rank := func(m isolate.Mount) int {
		return -slices.Index([]isolate.MountKind{isolate.ReadOnly, isolate.Writable}, m.Kind)
	}
	slices.SortStableFunc(mounts, func(a, b isolate.Mount) int {
		return cmp.Or(strings.Compare(a.Target, b.Target), rank(a)-rank(b))
	})
	var kept []isolate.Mount
	for _, m := range mounts {
		if !redundant(m, kept) {
			kept = append(kept, m)
		}
	}
	return kept
}

func redundant(m isolate.Mount, earlier []isolate.Mount) bool {
	for _, parent := range slices.Backward(earlier) {
		if !beneath(m.Target, parent.Target) {
			continue
		}
		switch {
		case m.Target == parent.Target:
			return true
		case m.Kind == isolate.Link:
			return parent.Kind != isolate.Scaffold
		case m.Kind == isolate.ReadOnly:
			return parent.Kind == isolate.ReadOnly || parent.Kind == isolate.Writable
		}
		return m.Kind == isolate.Writable && parent.Kind == isolate.Writable
	}
	return false
}
