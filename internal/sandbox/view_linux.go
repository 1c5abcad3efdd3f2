package sandbox

import (
	"cmp"
	"slices"
	"strings"

	"github.com/contain/contain/internal/sys/glob"
	"github.com/contain/contain/internal/wire"
)

// view returns the file system of a sandbox with namespaces: the layout, and
// nothing else. It also returns where the temporary directory appears.
func (l *layout) view(tempDir string, keepPath bool) (mounts []wire.Mount, tempInside string) {
	mounts = []wire.Mount{{Kind: wire.Scaffold, Target: "/"}}
	if !l.opensBeneathRoot("/dev") {
		mounts = append(mounts,
			wire.Mount{Kind: wire.Scaffold, Target: "/dev"},
			wire.Mount{Kind: wire.Link, Target: "/dev/fd", Source: "/proc/self/fd"},
			wire.Mount{Kind: wire.Link, Target: "/dev/stdin", Source: "fd/0"},
			wire.Mount{Kind: wire.Link, Target: "/dev/stdout", Source: "fd/1"},
			wire.Mount{Kind: wire.Link, Target: "/dev/stderr", Source: "fd/2"},
			wire.Mount{Kind: wire.Link, Target: "/dev/ptmx", Source: "pts/ptmx"})
	}
	mounts = append(mounts, wire.Mount{Kind: wire.Terminals, Target: "/dev/pts"}, wire.Mount{Kind: wire.Proc, Target: "/proc"})
	if !l.opensBeneathRoot("/dev/shm") && !l.opensInside("/dev/shm") {
		mounts = append(mounts, wire.Mount{Kind: wire.Memory, Target: "/dev/shm", Size: l.tmpSize})
	}
	tmp, tempInside := l.temporary(tempDir, keepPath)
	mounts = slices.Concat(mounts, tmp, l.homeMounts())

	for _, o := range l.openings {
		m := wire.Mount{Kind: wire.ReadOnly, Target: o.path, Source: o.path} // a device can be written even so
		if o.access == writable {
			m.Kind = wire.Writable
		} else if o.layer != "" {
			m.Kind, m.Source = wire.Cache, o.layer
		}
		if !glob.Beneath(o.path, "/proc") && !glob.Beneath(o.path, "/dev/pts") && o.path != "/dev/ptmx" {
			mounts = append(mounts, m)
		}
	}
	for path, text := range l.links {
		mounts = append(mounts, wire.Mount{Kind: wire.Link, Target: path, Source: text})
	}
	return prune(mounts), tempInside
}

func (l *layout) opens(path string) bool {
	return slices.ContainsFunc(l.openings, func(o opening) bool { return o.path == path })
}

// opensBeneathRoot reports whether path is opened by something narrower than "/".
func (l *layout) opensBeneathRoot(path string) bool {
	return slices.ContainsFunc(l.openings, func(o opening) bool { return o.path != "/" && glob.Beneath(path, o.path) })
}

func (l *layout) opensInside(dir string) bool {
	for path := range l.links {
		if glob.Beneath(path, dir) {
			return true
		}
	}
	return slices.ContainsFunc(l.openings, func(o opening) bool { return glob.Beneath(o.path, dir) })
}

// prune puts parents first, and drops each mount that adds nothing to the one it lies in.
func prune(mounts []wire.Mount) []wire.Mount {
	// At one target the more open mount comes first, and so stays.
	rank := func(m wire.Mount) int {
		if m.Kind == wire.Private && m.Source == "" {
			return 2
		}
		return -slices.Index([]wire.MountKind{wire.ReadOnly, wire.Private, wire.Cache, wire.Writable}, m.Kind)
	}
	slices.SortStableFunc(mounts, func(a, b wire.Mount) int {
		return cmp.Or(strings.Compare(a.Target, b.Target), rank(a)-rank(b))
	})
	var kept []wire.Mount
	for _, m := range mounts {
		if !redundant(m, kept) {
			kept = append(kept, m)
		}
	}
	return kept
}

func redundant(m wire.Mount, earlier []wire.Mount) bool {
	for _, parent := range slices.Backward(earlier) {
		if !glob.Beneath(m.Target, parent.Target) {
			continue
		}
		switch {
		case m.Target == parent.Target:
			return true
		case parent.Target == "/tmp" && parent.Source != "/tmp": // it is empty
			return false
		case m.Kind == wire.Link:
			return parent.Kind != wire.Scaffold && parent.Kind != wire.Private
		case m.Kind == wire.Private && m.Source == "":
			return parent.Kind != wire.Private && parent.Kind != wire.Cache
		case m.Kind == wire.Scaffold && slices.ContainsFunc(earlier, func(p wire.Mount) bool { return p.Kind == wire.Private && glob.Beneath(m.Target, p.Target) }):
			return parent.Kind != wire.Private
		case m.Kind == wire.ReadOnly:
			return parent.Kind == wire.ReadOnly || parent.Kind == wire.Writable || parent.Kind == wire.Cache
		}
		return m.Kind == wire.Writable && parent.Kind == wire.Writable && m.Source == m.Target
	}
	return false
}
