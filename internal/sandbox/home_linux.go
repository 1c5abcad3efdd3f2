package sandbox

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/contain/contain/internal/sandbox/profile"
	"github.com/contain/contain/internal/sys/glob"
	"github.com/contain/contain/internal/wire"
)

// opensHome reports whether the caller has opened the real home directory, which a private one would cover.
func (p *Policy) opensHome() bool {
	home, err := filepath.EvalSymlinks(p.home())
	return err == nil && slices.ContainsFunc(slices.Concat(p.Read, p.Write), func(path string) bool {
		path, _ = filepath.Abs(path)
		path, err := filepath.EvalSymlinks(path)
		return err == nil && glob.Beneath(home, path)
	})
}

// openHome adds the profile's private directories and caches, where the caller has not asked for the real ones.
func (l *layout) openHome(home *profile.Home) {
	if l.home = home; home == nil {
		return
	}
	for _, name := range home.Places {
		path, _ := l.reach("/", name) // which keeps the links on the way
		l.places = append(l.places, path)
	}
	for _, dir := range home.Private {
		if !slices.ContainsFunc(l.openings, func(o opening) bool { return glob.Beneath(dir.Path, o.path) && (o.named || o.access == writable) }) {
			l.private = append(l.private, dir)
		}
	}
	for _, cache := range home.Caches {
		if path, _, err := l.resolve("/", cache.Path); err == nil && !l.exposes(path, wire.Frozen) {
			l.openings = append(l.openings, opening{path: path, access: readable, dir: true, layer: cache.Name})
		}
	}
}

// protectCaches keeps the workload from the user's caches by way of the packages that are installed in the workspace,
// and from the tokens in a toolchain's own settings.
func (l *layout) protectCaches(policy Policy, installed []string) {
	for _, c := range policy.found.Copies {
		if !slices.ContainsFunc(l.openings, func(o opening) bool { return o.named && o.path == c.Path }) {
			l.replaced = append(l.replaced, c)
		}
	}
	if policy.Overlay != "" { // which copies a file before it is changed
		return
	}
	memory := policy.memory()
	if memory != "" {
		memory = filepath.Dir(memory) + "/unlinked"
	}
	for dir, err := range profile.Unlink(l.workspace, installed, memory) {
		l.freeze = append(l.freeze, dir)
		l.warn("%q is read-only, because its files may be shared with a cache and cannot be copied: %v", dir, err)
	}
}

// homeMounts returns the private directories, and the mounts that keep the way to each writable path in them from being renamed.
func (l *layout) homeMounts() (mounts []wire.Mount) {
	var dirs, held []string
	for _, dir := range l.private {
		mounts, dirs = append(mounts, wire.Mount{Kind: wire.Private, Target: dir.Path, Source: l.home.Dir + "/" + dir.Name}), append(dirs, dir.Path)
	}
	for _, o := range l.openings {
		if o.access == writable {
			held = append(held, o.path)
		}
	}
	for _, path := range slices.Concat(held, dirs) {
		dir := enclosing(dirs, filepath.Dir(path))
		if dir == "" {
			continue
		}
		names := strings.Split(path[len(dir)+1:], "/")
		for _, name := range names[:len(names)-1] {
			// A file that is put beside the workspace would never arrive, so that is refused, except where tools keep their own.
			dir += "/" + name
			forTools := names[0][0] == '.' || slices.ContainsFunc(l.places, func(place string) bool { return glob.Beneath(place, dir) })
			if !forTools || !slices.Contains(held, path) {
				mounts = append(mounts, wire.Mount{Kind: wire.Scaffold, Target: dir})
				break
			}
			mounts = append(mounts, wire.Mount{Kind: wire.Private, Target: dir})
		}
	}
	return mounts
}

// grantHome completes s, whose mounts are settled.
func (l *layout) grantHome(s *wire.Sandbox) {
	for _, m := range s.Mounts {
		if m.Kind != wire.Cache && (m.Kind != wire.Private || m.Source == "") {
			continue
		}
		s.Home = &wire.Home{Dir: l.home.Dir, Indexes: l.home.Indexes}
		// Landlock extends a right to all that is mounted beneath, and a read-only mount closes neither a socket nor a FIFO.
		grant := wire.Grant{Path: m.Target, Access: writeRights &^ connectRight}
		for _, o := range l.openings {
			if !o.named || !glob.Beneath(o.path, m.Target) || l.exposes(o.path, wire.Frozen) {
				continue
			}
			if fifo := findFIFO(o.path); fifo != "" {
				l.warn("%q is read-only, because the FIFO %q would otherwise be writable", m.Target, fifo)
				grant.Access = readRights
			}
		}
		s.Grants = append(s.Grants, grant)
	}
}
