package sandbox

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/sys/glob"
	"github.com/contain/contain/internal/wire"
)

// enclosing returns the longest of dirs in which path lies, or "".
func enclosing(dirs []string, path string) (longest string) {
	for _, dir := range dirs {
		if glob.Beneath(path, dir) && len(dir) > len(longest) {
			longest = dir
		}
	}
	return longest
}

// narrow closes the openings that lie in denied paths, which takes no mount.
// Only a writable path that was named, and is the narrower, wins.
func (l *layout) narrow() {
	var kept []opening
	for _, o := range l.openings {
		if hidden := enclosing(l.hidden, o.path); hidden != "" {
			if o.named {
				l.warn("%q is not opened, because %q is hidden", o.path, hidden)
			}
			continue
		}
		if frozen := enclosing(l.frozen, o.path); frozen != "" && o.access == writable && (!o.named || frozen == o.path) {
			if o.named {
				l.warn("%s %q does nothing, because that path is protected", config.Name("Sandbox.Write"), o.path)
			}
			o.access, o.named = readable, false
		}
		kept = append(kept, o)
	}
	l.openings = kept
}

// covers returns what is left for mounts to do, parents first.
func (l *layout) covers() (covers []wire.Cover) {
	for _, path := range l.frozen {
		if l.exposes(path, wire.Frozen) && enclosing(l.hidden, path) == "" {
			covers = append(covers, wire.Cover{Kind: wire.Frozen, Path: path})
		}
	}
	for _, o := range l.openings {
		if frozen := enclosing(l.frozen, o.path); o.access == writable && frozen != "" && l.exposes(frozen, wire.Frozen) {
			covers = append(covers, wire.Cover{Kind: wire.Reopened, Path: o.path})
		}
	}
	for _, path := range l.hidden {
		if l.exposes(path, wire.Hidden) && enclosing(l.hidden, filepath.Dir(path)) == "" {
			covers = append(covers, wire.Cover{Kind: wire.Hidden, Path: path})
		}
	}
	for _, c := range l.replaced {
		if enclosing(l.hidden, c.Path) == "" {
			covers = append(covers, c)
		}
	}
	slices.SortStableFunc(covers, func(a, b wire.Cover) int { return strings.Compare(a.Path, b.Path) })
	return slices.Compact(covers)
}

// needsMounts lists the protections that only a mount namespace can give this layout.
func (l *layout) needsMounts(mounts bool) (needed []Protection) {
	for _, c := range l.covers() {
		if mounts && enclosing(l.machineSecrets, c.Path) != "" { // that is a part of Read
			continue
		}
		if c.Kind == wire.Hidden || c.Kind == wire.Substituted {
			needed = append(needed, Hide)
		} else {
			needed = append(needed, DenyWrite)
		}
	}
	if slices.ContainsFunc(l.denials.links, func(link string) bool { return l.exposes(link, wire.Frozen) }) {
		needed = append(needed, DenyWrite)
	}
	return needed
}

// guard returns the mounts that protect the denied paths among mounts.
func (l *layout) guard(mounts []wire.Mount) *wire.Guard {
	g := &wire.Guard{Covers: l.covers()}
	kinds := map[string]wire.MountKind{}
	for _, m := range mounts {
		kinds[m.Target] = m.Kind
	}
	targets := slices.Sorted(maps.Keys(kinds))
	held := slices.Clone(l.denials.links)
	for _, c := range g.Covers {
		held = append(held, filepath.Dir(c.Path))
	}
	pins := map[string][]string{}
	if mount := enclosing(targets, l.workspace); kinds[mount] == wire.Writable || kinds[mount] == wire.Layered {
		pins[mount] = nil // for what is protected later
	}
	for _, path := range held {
		for ; path != "/"; path = filepath.Dir(path) {
			mount := enclosing(targets, path)
			if kind := kinds[mount]; mount != path && (kind == wire.Writable || kind == wire.Layered) && l.exposes(path, wire.Frozen) {
				pins[mount] = append(pins[mount], path)
			}
		}
	}
	for _, mount := range slices.Sorted(maps.Keys(pins)) {
		g.Pins = append(g.Pins, wire.Pins{Mount: mount, Paths: slices.Compact(slices.Sorted(slices.Values(pins[mount])))})
	}
	return g
}
