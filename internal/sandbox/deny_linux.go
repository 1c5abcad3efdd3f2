package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/sandbox/protect"
	"github.com/contain/contain/internal/sys/glob"
	"github.com/contain/contain/internal/wire"
)

const (
	// maxProtected bounds the paths that need a mount each.
	maxProtected = 4096
	// maxSearched is how many entries of a protected directory are looked at for links.
	maxSearched = 1000
)

// denials are the paths from which access is taken away.
type denials struct {
	hidden, frozen []string                  // free of symbolic links
	links          []string                  // the symbolic links that lead to them
	missing        [2][]string               // patterns for what may yet appear, to be hidden and frozen
	linked         map[fileID]wire.CoverKind // the protected files that have other names
}

type fileID struct{ device, inode uint64 }

func identify(info fs.FileInfo) (id fileID, names uint64) {
	stat, _ := info.Sys().(*syscall.Stat_t)
	return fileID{uint64(stat.Dev), stat.Ino}, uint64(stat.Nlink) //nolint:unconvert // their types depend on the architecture
}

// deny takes away what the patterns match. Relative ones start from cwd.
func (l *layout) deny(cwd string, hide, denyWrite []string) error {
	l.linked = map[fileID]wire.CoverKind{}
	for kind, patterns := range [][]string{wire.Hidden: hide, wire.Frozen: denyWrite} {
		for _, pattern := range patterns {
			if err := l.denyPattern(cwd, pattern, wire.CoverKind(kind)); err != nil {
				return fmt.Errorf("cannot protect %q: %w", pattern, err)
			} else if l.count() > maxProtected {
				return fmt.Errorf("more than %d paths would be protected, such as %q; name their directories with %s", maxProtected, pattern, config.Name("Sandbox.Hide"))
			}
		}
	}
	if err := l.denyOtherNames(); err != nil {
		return err
	}
	if hidden := enclosing(l.hidden, l.dir); hidden != "" {
		return fmt.Errorf("the working directory cannot be hidden, and %q is", hidden)
	}
	l.narrow()
	return nil
}

func (l *layout) count() int { return len(l.hidden) + len(l.frozen) }

func (l *layout) denyPattern(cwd, pattern string, kind wire.CoverKind) error {
	if pattern == "" {
		return errors.New("the path is empty")
	}
	if glob.IsPattern(pattern) { // a name such as app/[id] also stands for itself
		if _, err := os.Lstat(pattern); err == nil {
			l.denyPath(cwd, pattern, kind)
			if glob.Check(pattern) != nil {
				return nil
			}
		}
	}
	if err := glob.Check(pattern); err != nil {
		return err
	}
	fixed, rest := glob.Split(pattern)
	if glob.Beneath(filepath.Clean(fixed), "/proc") {
		return errors.New("the sandbox has a /proc of its own")
	}
	if rest == "" {
		l.denyPath(cwd, fixed, kind)
		return nil
	}
	route := &layout{links: map[string]string{}}
	fixed, _ = route.reach(cwd, fixed)
	l.denials.links = slices.AppendSeq(l.denials.links, maps.Keys(route.links))
	pattern = strings.TrimSuffix(glob.Quote(fixed), "/") + "/" + rest
	found, err := glob.Find(pattern)
	if len(found)+l.count() > maxProtected {
		return fmt.Errorf("more than %d paths would be protected; name their directories instead", maxProtected)
	}
	for _, path := range found {
		l.denyPath("/", path, kind)
	}
	if l.exposes(fixed, kind) || slices.ContainsFunc(l.openings, func(o opening) bool { return glob.Beneath(o.path, fixed) && o.exposes(kind) }) {
		l.missing[kind] = append(l.missing[kind], pattern)
	}
	return err
}

// reach is resolve for a path that may not exist. It stops at a directory that may
// not be entered, whose owner could open it again.
func (l *layout) reach(from, name string) (path string, exists bool) {
	if name == "" {
		return from, true
	}
	path, _, err := l.resolve(from, name)
	if err == nil {
		return path, true
	}
	parent, base := filepath.Split(strings.TrimRight(name, "/"))
	if path, exists = l.reach(from, parent); !exists {
		return filepath.Join(path, base), false
	}
	next := filepath.Join(path, base)
	if _, err := os.Lstat(next); errors.Is(err, fs.ErrPermission) {
		return path, true
	} else if err != nil {
		return next, false
	}
	if text, linkErr := os.Readlink(next); linkErr == nil && !errors.Is(err, syscall.ELOOP) && l.followed < 40 {
		l.followed++
		return l.reach(path, text)
	}
	return next, false
}

func (l *layout) denyPath(from, name string, kind wire.CoverKind) {
	if rest, ok := strings.CutPrefix(name, l.workspace+"/"); ok { // as most are, and the way there is known
		from, name = l.workspace, strings.TrimLeft(rest, "/")
	}
	route := &layout{links: map[string]string{}}
	path, _ := route.reach(from, name)
	l.denials.links = slices.AppendSeq(l.denials.links, maps.Keys(route.links))
	if protect.VersionOf(path).Inode == 0 {
		if l.exposes(path, kind) {
			l.missing[kind] = append(l.missing[kind], glob.Quote(path))
		}
		return
	}
	if slices.Contains(l.hidden, path) || kind == wire.Frozen && slices.Contains(l.frozen, path) {
		return
	}
	if kind == wire.Hidden {
		l.hidden = append(l.hidden, path)
	} else {
		l.frozen = append(l.frozen, path)
	}
	l.searchLinks(path, kind)
}

// searchLinks finds the other ways to what is in a protected path: a file's other
// names, and the target of a symbolic link, such as a hook that is a link to a script.
func (l *layout) searchLinks(root string, kind wire.CoverKind) {
	left := maxSearched
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if left--; left < 0 {
			return fs.SkipAll
		}
		switch {
		case err != nil: // the workload cannot read it either
		case path != root && l.opensByName(path):
			if entry.IsDir() {
				return fs.SkipDir
			}
		case entry.Type() == fs.ModeSymlink && kind == wire.Frozen:
			if target, _ := (&layout{links: map[string]string{}}).reach("/", path); !glob.Beneath(target, root) && l.exposes(target, kind) && !l.opensByName(target) && !slices.Contains(l.watched.Tree.Obeyed, target) {
				l.denyPath("/", path, kind)
			}
		case entry.Type().IsRegular():
			if info, err := entry.Info(); err == nil {
				if id, names := identify(info); names > 1 {
					if _, noted := l.linked[id]; !noted { // hiding comes first, and is the stronger
						l.linked[id] = kind
					}
				}
			}
		}
		return nil
	})
}

// denyOtherNames protects the hard links to protected files. Few have any, so the walk is rare.
func (l *layout) denyOtherNames() error {
	if len(l.linked) == 0 {
		return nil
	}
	for _, o := range l.openings {
		if o.access != writable && !o.named {
			continue
		}
		_ = filepath.WalkDir(o.path, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.Type().IsRegular() {
				return nil //nolint:nilerr // the workload cannot read it either
			}
			if info, err := entry.Info(); err == nil {
				id, _ := identify(info)
				if kind, ok := l.linked[id]; ok && enclosing(l.hidden, path) == "" && (kind == wire.Hidden || enclosing(l.frozen, path) == "") {
					l.denyPath("/", path, kind)
				}
			}
			return nil
		})
	}
	if l.count() > maxProtected {
		return fmt.Errorf("with their hard links, more than %d paths would be protected", maxProtected)
	}
	return nil
}

func (o opening) exposes(kind wire.CoverKind) bool {
	return kind == wire.Hidden || o.access == writable
}

// exposes reports whether an opening gives the access to path that kind takes away.
func (l *layout) exposes(path string, kind wire.CoverKind) bool {
	return slices.ContainsFunc(l.openings, func(o opening) bool { return glob.Beneath(path, o.path) && o.exposes(kind) })
}

func (l *layout) opensByName(path string) bool {
	return slices.ContainsFunc(l.openings, func(o opening) bool { return o.path == path && o.named && o.access == writable })
}

func (l *layout) warn(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(l.warnings, text) {
		l.warnings = append(l.warnings, text)
	}
}

// warnOfIdleReads points out the paths that were named for reading, and are writable all the same.
func (l *layout) warnOfIdleReads() {
	for _, o := range l.openings {
		if o.named && o.access == readable && l.exposes(o.path, wire.Frozen) && enclosing(l.frozen, o.path) == "" {
			l.warn("%s %q does nothing, because it lies in a writable path; %s makes it read-only", config.Name("Sandbox.Read"), o.path, config.Name("Sandbox.DenyWrite"))
		}
	}
}
