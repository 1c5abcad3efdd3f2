package protect

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/wire"
)

// The most that a search reads. Dependency directories do not count.
const (
	MaxDirectories = 100_000
	MaxNames       = 1_000_000
)

// ErrTooLarge is the error for a tree past those limits.
var ErrTooLarge = fmt.Errorf("it has more than %d directories or %d files", MaxDirectories, MaxNames)

// A Tree is a directory that is searched again and again. A search reads only the directories that have changed.
type Tree struct {
	Root   string   // free of symbolic links
	Skip   []string // directories that are not entered
	Obeyed []string // further paths that are obeyed, as a script is that Git's settings name

	Bounded bool // a search gives up past the limits

	dirs map[string]listing
}

// A listing is the entries of a directory that matter. Each is a letter for its type and a name, and ends in a slash.
type listing struct {
	changed int64 // the ctime; 0 if that was too recent to rely on
	entries string
}

func (l listing) has(name string) bool {
	return strings.Contains(l.entries, name) &&
		slices.ContainsFunc([]string{"/d", "/f", "/l"}, func(kind string) bool { return strings.Contains("/"+l.entries, kind+name+"/") })
}

// isBare reports whether Git would take the directory for one of its own.
func (l listing) isBare() bool {
	return l.has("HEAD") && (l.has("objects") && l.has("refs") || l.has("commondir"))
}

// Found is what a search saw. Its paths are absolute.
type Found struct {
	Secrets      []string  // by their names; see [Examine]
	Settings     []Setting // parents first
	Repositories []Place   // directories that have a .git, or seem to be bare repositories
	Dirs         []Place   // parents first
	Dependencies []string  // the outermost directories of installed packages
	Closed       []string  // directories that cannot be read, but that their owner could open

	read []reading // all that this follows from; nil if that was not kept
}

// A reading is what a search saw of one directory.
type reading struct {
	dir Place
	all bool
	listing
}

// A Place is a path, with the zone in which it lies.
type Place struct {
	Path string
	Zone Zone
}

// A Setting has an obeyed name, or lies in a directory that has.
type Setting struct {
	Place
	Top string // the path with that name
	Dir bool
}

// Save returns what the searches have seen, for [Resume] in another process.
func (t *Tree) Save() wire.Tree {
	saved, room := wire.Tree{Root: t.Root, Skip: t.Skip, Obeyed: t.Obeyed}, 4<<20
	for dir, l := range t.dirs {
		if room -= len(dir) + len(l.entries) + 16; room < 0 { // the rest are read again
			break
		}
		saved.Dirs, saved.Changed, saved.Entries = append(saved.Dirs, dir), append(saved.Changed, l.changed), append(saved.Entries, l.entries)
	}
	return saved
}

// Resume is the inverse of [Tree.Save].
func Resume(saved wire.Tree) *Tree {
	t := &Tree{Root: saved.Root, Skip: saved.Skip, Obeyed: saved.Obeyed, dirs: make(map[string]listing, len(saved.Dirs))}
	for i, dir := range saved.Dirs {
		t.dirs[dir] = listing{saved.Changed[i], saved.Entries[i]}
	}
	return t
}

type search struct {
	*Tree
	Found
	furthest Zone
	onTheWay map[string]bool // the directories above the further obeyed paths
	now      map[string]listing
	began    time.Time
	buffer   *[32 << 10]byte
	counted  struct{ dirs, names int }
	lacking  bool // a directory could not be read
}

var buffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// Search looks at every depth, but in no zone beyond furthest, and follows no link.
// With an error it still returns what it saw.
func (t *Tree) Search(furthest Zone) (*Found, error) {
	s := &search{Tree: t, furthest: furthest, now: make(map[string]listing, len(t.dirs)), began: time.Now()}
	s.buffer, _ = buffers.Get().(*[32 << 10]byte)
	defer buffers.Put(s.buffer)
	s.onTheWay = map[string]bool{}
	for _, obeyed := range t.Obeyed {
		for dir := path.Dir(obeyed); len(dir) >= len(t.Root) && dir != "/"; dir = path.Dir(dir) {
			s.onTheWay[dir] = true
		}
	}
	err := s.visit(Place{t.Root, Source}, "")
	if furthest == Source { // which has not seen that the others are gone
		for dir, l := range t.dirs {
			if _, seen := s.now[dir]; !seen && !InSource(dir[len(t.Root):]) {
				s.now[dir] = l
			}
		}
	}
	if t.dirs = s.now; s.lacking || err != nil {
		s.read = nil
	}
	return new(s.Found), err
}

// StillHolds reports whether a search as far as [Build] would find the same again, at a
// fraction of the cost. It checks every directory as that would, but puts nothing together.
func (t *Tree) StillHolds(found *Found) bool {
	if found == nil || found.read == nil {
		return false
	}
	root, err := unix.Open(t.Root, unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(root)
	s := &search{Tree: t, began: time.Now()}
	s.buffer, _ = buffers.Get().(*[32 << 10]byte)
	defer buffers.Put(s.buffer)
	var stat unix.Stat_t
	for i := range found.read {
		r := &found.read[i]
		within := strings.TrimPrefix(r.dir.Path[len(t.Root):], "/") // the kernel's time goes with the length of a path
		if r.changed != 0 && !r.all && unix.Fstatat(root, within, &stat, unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH) == nil && stat.Ctim.Nano() == r.changed {
			continue
		}
		l, err := s.list(r.dir, r.all)
		if err != nil || l.entries != r.entries {
			return false
		}
		r.listing, t.dirs[r.dir.Path] = l, l
	}
	return true
}

// visit searches a directory. top is the obeyed path in which it lies, if any.
func (s *search) visit(dir Place, top string) error {
	if slices.Contains(s.Skip, dir.Path) {
		return nil
	}
	all := top != "" || s.onTheWay[dir.Path]
	l, err := s.list(dir, all)
	if s.lacking = s.lacking || err != nil; s.furthest == Build && !s.Bounded {
		s.read = append(s.read, reading{dir, all, l})
	}
	switch {
	case errors.Is(err, unix.ENOENT), errors.Is(err, unix.ENOTDIR), errors.Is(err, unix.ELOOP): // it has just gone
		return nil
	case errors.Is(err, unix.ENAMETOOLONG): // no tool can name what is there
		return nil
	case errors.Is(err, unix.EACCES):
		var stat unix.Stat_t
		if unix.Lstat(dir.Path, &stat) == nil && unix.Faccessat(unix.AT_FDCWD, dir.Path, unix.X_OK, unix.AT_EACCESS) != nil && int(stat.Uid) != unix.Geteuid() {
			return nil // it is as closed to the workload
		}
		s.Closed = append(s.Closed, dir.Path)
		return nil
	case err != nil:
		return fmt.Errorf("%q: %w", dir.Path, err)
	}
	if dir.Zone != Dependency {
		s.now[dir.Path], s.Dirs = l, append(s.Dirs, dir)
		if s.counted.dirs++; s.Bounded && (s.counted.dirs > MaxDirectories || s.counted.names > MaxNames) {
			return ErrTooLarge
		}
	}
	if bare := l.isBare(); bare || l.has(".git") {
		s.Repositories = append(s.Repositories, dir)
		if !bare && path.Dir(dir.Path) == top+"/worktrees" { // an agent's, whose files are no settings
			top = ""
		}
	}
	return s.visitEntries(dir, top, l)
}

func (s *search) visitEntries(dir Place, top string, l listing) error {
	own := dir.Zone != Dependency && (top != "" || !isVendored(dir.Path[len(s.Root):]))
	for entry := range strings.SplitSeq(l.entries, "/") {
		if entry == "" || entry[1:] == ".git" {
			continue
		}
		name, isDir := entry[1:], entry[0] == 'd'
		place, within := Place{strings.TrimSuffix(dir.Path, "/") + "/" + name, dir.Zone}, top
		if own {
			within = s.note(place, entry[0], top)
		}
		if zone := ZoneOf(name); within == "" || zone == Dependency {
			place.Zone = max(place.Zone, zone)
		}
		if isDir && place.Zone == Dependency && dir.Zone != Dependency {
			s.Dependencies = append(s.Dependencies, place.Path)
		}
		if isDir && place.Zone <= s.furthest {
			if err := s.visit(place, within); err != nil {
				return err
			}
		}
	}
	return nil
}

// note records an entry of this type if it is a setting or a secret. It returns the obeyed path that the entry is or lies in.
func (s *search) note(place Place, kind byte, top string) string {
	dir, name := path.Split(place.Path)
	parent := path.Base(dir)
	further := slices.Contains(s.Obeyed, place.Path) || kind == 'l' && s.onTheWay[place.Path]
	if top == "" && (further || tables().isObeyed(parent, name, kind == 'l')) {
		top = place.Path
	}
	if top != "" {
		s.Settings = append(s.Settings, Setting{place, top, kind == 'd'})
	}
	if kind != 'd' && tables().secretKind(parent, name) != none {
		s.Secrets = append(s.Secrets, place.Path)
	}
	return top
}

// list reads a directory, unless it is unchanged. In an obeyed one, all entries matter.
func (s *search) list(dir Place, all bool) (listing, error) {
	var stat unix.Stat_t
	if l := s.dirs[dir.Path]; l.changed != 0 && !all && unix.Lstat(dir.Path, &stat) == nil && stat.Ctim.Nano() == l.changed {
		return l, nil
	}
	fd, err := unix.Open(dir.Path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return listing{}, err
	}
	defer unix.Close(fd)
	if err := unix.Fstatat(fd, ".", &stat, 0); err != nil { // the dot takes permission to enter
		return listing{}, err
	}
	var entries []byte
	for parent := path.Base(dir.Path); ; {
		n, err := unix.Getdents(fd, s.buffer[:])
		if n <= 0 {
			return listing{s.settled(&stat), string(entries)}, err
		}
		const lengthAt, typeAt, nameAt = 16, 18, 19 // in struct linux_dirent64
		for block, at := string(s.buffer[:n]), 0; at < n; at += int(binary.NativeEndian.Uint16(s.buffer[at+lengthAt:])) {
			name := block[at+nameAt:][:bytes.IndexByte(s.buffer[at+nameAt:], 0)]
			if name == "." || name == ".." {
				continue
			}
			kind := letter(fd, name, s.buffer[at+typeAt])
			if dir.Zone != Dependency {
				s.counted.names++
			}
			if kind == 'd' || name == ".git" || name == "HEAD" || name == "objects" || name == "refs" || name == "commondir" ||
				dir.Zone != Dependency && (all || tables().secretKind(parent, name) != none || tables().isObeyed(parent, name, kind == 'l')) {
				entries = append(append(append(entries, kind), name...), '/')
			}
		}
		if s.Bounded && s.counted.names > MaxNames {
			return listing{0, string(entries)}, nil
		}
	}
}

func letter(dir int, name string, kind byte) byte {
	if stat := new(unix.Stat_t); kind == unix.DT_UNKNOWN && unix.Fstatat(dir, name, stat, unix.AT_SYMLINK_NOFOLLOW) == nil {
		kind = byte(stat.Mode & unix.S_IFMT >> 12)
	}
	switch kind {
	case unix.DT_DIR:
		return 'd'
	case unix.DT_LNK:
		return 'l'
	}
	return 'f'
}

// settled returns a file's ctime, or 0 if a change now could leave it the same.
func (s *search) settled(stat *unix.Stat_t) int64 {
	tick := 50 * time.Millisecond
	if stat.Ctim.Nsec == 0 {
		tick = 2 * time.Second
	}
	if changed := stat.Ctim.Nano(); s.began.UnixNano()-changed > int64(tick) {
		return changed
	}
	return 0
}
