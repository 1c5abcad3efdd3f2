package layer

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A step changes one path of the workspace at a stroke: it adds, removes or replaces a
// file or a whole tree, or changes a directory's mode. The scratch directory shows
// whether it has been taken, so taking or undoing it twice does no harm.
type step struct {
	Path text   `json:"path"`
	Rank rank   `json:"rank"`
	Old  []mark `json:"old,omitempty"` // what is there; a directory comes before its entries
	New  []mark `json:"new,omitempty"` // what takes its place
	From uint32 `json:"from,omitempty"`
	To   uint32 `json:"to,omitempty"` // the modes, for rankOpen and rankClose
}

func (s step) setsMode() bool   { return s.Rank == rankOpen || s.Rank == rankClose }
func (s step) addsObject() bool { return s.Rank == rankObject || s.Rank == rankPackIndex }

// A mark tells whether a file is still the one that was seen.
type mark struct {
	Path     text   `json:"path,omitempty"` // from its step's
	Mode     uint32 `json:"mode"`
	Inode    uint64 `json:"inode"`
	Size     int64  `json:"size"`
	Modified int64  `json:"mtime"`
	Changed  int64  `json:"ctime"`
	Written  int64  `json:"written,omitempty"` // the mtime that a new file has in the layer
	Linked   bool   `json:"linked,omitempty"`
	Shared   bool   `json:"shared,omitempty"` // it is a link to the layer's file
	Merged   bool   `json:"merged,omitempty"` // it has changes that the base knows nothing of
	Staged   string `json:"staged,omitempty"` // the stamp of a Git index

	change *Change // until it is staged
}

func markOf(info fs.FileInfo) mark {
	s := stat(info)
	return mark{Mode: s.Mode, Inode: s.Ino, Size: s.Size, Modified: s.Mtim.Nano(), Changed: s.Ctim.Nano(), Linked: !info.IsDir() && s.Nlink > 1}
}

func (m mark) isDir() bool { return m.Mode&unix.S_IFMT == unix.S_IFDIR }

// matches compares a file with its mark. Moving a file, or another link to it, changes its ctime.
func (m mark) matches(t *tree, name string, info fs.FileInfo, moved bool) bool {
	if info == nil {
		return false
	}
	now := markOf(info)
	switch {
	case m.isDir():
		return now.Mode|0o700 == m.Mode|0o700
	case m.Staged != "":
		return stagedIn(t, name) == m.Staged
	}
	return now.Inode == m.Inode && now.Mode == m.Mode && now.Size == m.Size && now.Modified == m.Modified &&
		(moved || m.Linked || now.Changed == m.Changed)
}

// plan turns changes into steps, and lists the files that must be locked meanwhile.
func (l *Layer) plan(changes []Change) (steps []step, locks []text) {
	modes := map[string]uint32{} // that directories are to be left with
	for i := range changes {
		c := &changes[i]
		if c.Skipped {
			continue
		}
		if isDir(c.After) && (isDir(c.Before) || carried(c.After)&0o700 != 0o700) {
			modes[c.Path] = carried(c.After)
		}
		if isDir(c.Before) && isDir(c.After) {
			continue
		}
		if len(steps) == 0 || !beneath(c.Path, string(steps[len(steps)-1].Path)) {
			steps = append(steps, step{Path: text(c.Path), Rank: rankOf(*c)})
			for _, file := range locksFor(*c) {
				locks = append(locks, text(file))
			}
		}
		s := &steps[len(steps)-1]
		mark := func(info fs.FileInfo, staged string) mark {
			m := markOf(info)
			m.Path, m.Written, m.change = text(strings.TrimPrefix(c.Path[len(s.Path):], "/")), m.Modified, c
			if m.Path == "" {
				m.Staged = staged
			}
			return m
		}
		if c.Before != nil {
			old := mark(c.Before, c.staged)
			old.Merged = c.Merged
			old.Linked = old.Linked || locksFor(*c) != nil // as it may be, by replace
			s.Old = append(s.Old, old)
		}
		if c.Merged {
			merged := mark(c.After, digestStamp(c))
			if merged.Linked = false; merged.Staged == "" {
				merged.Written = time.Now().UnixNano() // nothing has been built from it
			}
			s.New = append(s.New, merged)
		} else if c.After != nil {
			s.New = append(s.New, mark(c.After, indexStamp(l.upper, c.Path)))
		}
	}
	steps = append(steps, l.planModes(steps, modes)...)
	slices.SortStableFunc(steps, func(a, b step) int { return cmp.Compare(a.Rank, b.Rank) })
	slices.Sort(locks)
	return steps, slices.Compact(locks)
}

// planModes returns the steps that make read-only directories writable for the others' sake,
// and those that leave each directory with its mode, the deepest first.
func (l *Layer) planModes(moves []step, modes map[string]uint32) (steps []step) {
	seen := map[string]bool{}
	open := func(dir string, stays bool) {
		if seen[dir] {
			return
		}
		seen[dir] = true
		if info := l.lower.peek(dir); isDir(info) && stat(info).Mode&0o700 != 0o700 && int(stat(info).Uid) == os.Geteuid() {
			mode := stat(info).Mode
			steps = append(steps, step{Path: text(dir), Rank: rankOpen, From: mode, To: mode | 0o700})
			if _, changes := modes[dir]; stays && !changes {
				modes[dir] = mode
			}
		}
	}
	for _, s := range moves {
		dir, _ := split(string(s.Path))
		open(dir, true)
		if s.Old != nil && s.Old[0].isDir() { // moving it rewrites its ".."
			open(string(s.Path), false)
		}
	}
	var closing []step
	for dir, mode := range modes {
		s := step{Path: text(dir), Rank: rankClose, From: mode | 0o700, To: mode}
		if info := l.lower.peek(dir); isDir(info) {
			if s.From = stat(info).Mode; seen[dir] && int(stat(info).Uid) == os.Geteuid() {
				s.From |= 0o700
			}
		}
		closing = append(closing, s)
	}
	slices.SortFunc(closing, func(a, b step) int { return cmp.Compare(b.Path, a.Path) })
	return append(steps, closing...)
}

// A conflict is a path that was changed outside while Apply was at work.
type conflict struct {
	path string
	open bool // it may yet be: a process has it open for writing
}

func (c *conflict) Error() string { return ErrRefused.Error() }

// verify returns a conflict unless what a step's marks describe is at name, and nothing else is.
// If it has been moved, no process may still be able to write to it.
func (s step) verify(t *tree, name string, marks []mark, moved bool) error {
	if marks == nil {
		info, err := t.lstat(name)
		if info != nil {
			return &conflict{path: string(s.Path)}
		}
		return err
	}
	known := map[text]bool{}
	for _, m := range marks[1:] {
		known[m.Path] = true
	}
	for _, m := range marks {
		at := join(name, string(m.Path))
		if moved && m.Mode&unix.S_IFMT == unix.S_IFREG && !m.Linked && hasWriter(t, at) {
			return &conflict{path: join(string(s.Path), string(m.Path)), open: true}
		}
		info, err := t.lstat(at)
		switch {
		case err != nil:
			return err
		case !m.matches(t, at, info, moved && m.Path == ""):
			return &conflict{path: join(string(s.Path), string(m.Path))}
		case !m.isDir():
			continue
		}
		names, err := t.list(at)
		if err != nil {
			return err
		}
		for _, last := range names {
			if child := join(string(m.Path), last); !known[text(child)] {
				return &conflict{path: join(string(s.Path), child)}
			}
		}
	}
	return nil
}

// hasWriter reports whether a file is open or mapped for writing, for which the kernel refuses a lease.
// It cannot tell for another user's file.
func hasWriter(t *tree, name string) bool {
	fd, err := t.openFD(name)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	if _, err = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK); err == nil {
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_UNLCK) // a forked child may share fd
		return false
	}
	var system unix.Statfs_t
	if !errors.Is(err, unix.EAGAIN) || unix.Fstatfs(fd, &system) != nil {
		return false
	}
	switch uint32(system.Type) { //nolint:gosec // a magic number
	case unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC: // these say the same if the server grants none
		return false
	}
	return true
}

// A stepState is what the scratch directory has of a step.
type stepState struct {
	waiting bool   // what is new is still there
	old     string // where what was at the path is, or ""
}

// state looks at a step's files, and drops the second link that a kill during [move] or [swap] leaves.
func (x *transaction) state(i int) (state stepState) {
	s := x.Steps[i]
	for _, name := range []string{slot(i), aside(i)} {
		if s.setsMode() || name == aside(i) && s.Old == nil {
			break
		}
		info := x.scratch.peek(name)
		if info == nil {
			continue
		}
		if m := markOf(info); m.Linked {
			if there := x.lower.peek(string(s.Path)); there != nil && stat(there).Ino == m.Inode && x.scratch.in("remove", name, entry.unlink) == nil {
				continue
			}
		}
		if s.New != nil && name == slot(i) && (stat(info).Ino == s.New[0].Inode || s.New[0].Staged != "" && stagedIn(x.scratch, name) == s.New[0].Staged) {
			state.waiting = true
		} else {
			state.old = name
		}
	}
	return state
}

// check returns a conflict if a step that has not been taken no longer can be.
func (x *transaction) check(i int, state stepState) error {
	s := x.Steps[i]
	if s.setsMode() || s.addsObject() || state.old != "" || s.New != nil && !state.waiting {
		return nil
	}
	if s.New == nil && x.lower.peek(string(s.Path)) == nil { // removed outside too
		return nil
	}
	return s.verify(x.lower, string(s.Path), s.Old, false)
}

// take takes a step, or the rest of it.
func (x *transaction) take(i int) error {
	s, state := x.Steps[i], x.state(i)
	name, staged := string(s.Path), entry{x.scratch.root, slot(i)}
	switch {
	case s.setsMode():
		return x.setMode(name, s.From, s.To)
	case s.New == nil && state.old != "", s.New != nil && !state.waiting:
		return nil
	case s.addsObject():
		return x.addObject(name, staged)
	}
	if err := x.check(i, state); err != nil {
		return err
	}
	checkpoint("checked")
	x.scratch.rewind()
	err := x.lower.in("replace", name, func(e entry) error {
		switch {
		case s.New == nil:
			return rename(e, entry{x.scratch.root, aside(i)}, 0)
		case s.Old == nil, state.old != "":
			return move(staged, e)
		}
		return swap(staged, e, entry{x.scratch.root, aside(i)}, x.isLocked(s))
	})
	if missing(err) && s.New == nil {
		return nil
	} else if missing(err) || errors.Is(err, unix.EEXIST) {
		return &conflict{path: name}
	}
	return err
}

func (x *transaction) isLocked(s step) bool {
	_, found := slices.BinarySearch(x.Locks, s.Path)
	return found
}

// setMode leaves alone a directory that has been given some third mode.
func (x *transaction) setMode(name string, from, to uint32) error {
	if info := x.lower.peek(name); info == nil || stat(info).Mode != from {
		return nil
	}
	return x.lower.chmod(name, to)
}

// addObject puts an object in its store, unless Git has done so meanwhile.
func (x *transaction) addObject(name string, staged entry) error {
	place := func() error { return x.lower.forced("add", name, func(e entry) error { return move(staged, e) }) }
	err := place()
	if missing(err) {
		x.lower.rewind()
		dir, _ := split(name)
		err = cmp.Or(x.makeDirs(dir), place())
	}
	if errors.Is(err, unix.EEXIST) {
		return nil
	}
	return err
}

// makeDirs makes each missing directory like the one above it, since a repository may be shared.
func (x *transaction) makeDirs(dir string) error {
	if info, err := x.lower.lstat(dir); info != nil || err != nil {
		return err
	}
	parent, _ := split(dir)
	if err := x.makeDirs(parent); err != nil {
		return err
	}
	return x.lower.forced("mkdir", dir, func(e entry) error {
		var like unix.Stat_t
		if err := cmp.Or(unix.Fstat(e.dir, &like), unix.Mkdirat(e.dir, e.name, 0o777)); errors.Is(err, unix.EEXIST) {
			return nil
		} else if err != nil {
			return err
		}
		return cmp.Or(giveOwner(e, &like), e.hold(func(fd int, _ *unix.Stat_t) error { return chmodHeld(fd, like.Mode|0o700) }))
	})
}

// undo takes a step back. It leaves an object, which Git may have come to rely on,
// and returns a conflict for what has been changed since it was placed.
func (x *transaction) undo(i int) error {
	s, state := x.Steps[i], x.state(i)
	name, old := string(s.Path), entry{x.scratch.root, state.old}
	switch {
	case s.setsMode():
		return x.setMode(name, s.To, s.From)
	case s.addsObject():
		return nil
	case s.New != nil && !state.waiting && x.lower.peek(name) != nil:
		return x.takeBack(i, state)
	case state.old == "":
		return nil
	}
	x.scratch.rewind()
	err := x.lower.in("restore", name, func(e entry) error { return move(old, e) })
	if missing(err) || errors.Is(err, unix.EEXIST) {
		return &conflict{path: name}
	}
	return err
}

func (x *transaction) takeBack(i int, state stepState) error {
	s := x.Steps[i]
	if err := s.verify(x.lower, string(s.Path), s.New, true); err != nil {
		return err
	}
	checkpoint("checked")
	x.scratch.rewind()
	home, spare := entry{x.scratch.root, slot(i)}, entry{x.scratch.root, aside(i)}
	err := x.lower.in("restore", string(s.Path), func(e entry) error {
		switch state.old {
		case "":
			return rename(e, home, 0)
		case home.name:
			return rename(home, e, unix.RENAME_EXCHANGE)
		}
		return replace(spare, e, home, x.isLocked(s))
	})
	if err != nil || s.verify(x.scratch, home.name, s.New, true) == nil {
		return err
	}
	// It was changed at the last moment. Under this name it is not taken for a mere copy.
	x.scratch.rewind()
	return cmp.Or[error](rename(home, spare, 0), &conflict{path: string(s.Path)})
}

// renameat2 is replaced by tests, to stand for a file system that has none of its flags.
var renameat2 = unix.Renameat2

func rename(from, to entry, flags uint) error {
	return renameat2(from.dir, from.name, to.dir, to.name, flags)
}

// move renames a file, but never over another.
func move(from, to entry) error {
	err := rename(from, to, unix.RENAME_NOREPLACE)
	if !errors.Is(err, unix.EINVAL) {
		return err
	}
	if err = unix.Linkat(from.dir, from.name, to.dir, to.name, 0); err == nil {
		checkpoint("linked")
		return from.unlink()
	}
	var s unix.Stat_t // it is a directory, or there are no links either
	if unix.Fstatat(to.dir, to.name, &s, unix.AT_SYMLINK_NOFOLLOW) == nil {
		return unix.EEXIST
	}
	if err = rename(from, to, 0); errors.Is(err, unix.ENOTEMPTY) {
		return unix.EEXIST
	}
	return err
}

// swap exchanges two files. Where that cannot be done at a stroke, what was at to goes to spare.
func swap(from, to, spare entry, locked bool) error {
	if err := rename(from, to, unix.RENAME_EXCHANGE); !errors.Is(err, unix.EINVAL) {
		return err
	}
	return replace(from, to, spare, locked)
}

// replace moves to to spare, and from to to. A file under Git's lock is never missing meanwhile.
// Any other is, for a moment, since a rename over it could destroy what an editor has just put there.
func replace(from, to, spare entry, locked bool) error {
	var s unix.Stat_t
	isFile := unix.Fstatat(from.dir, from.name, &s, unix.AT_SYMLINK_NOFOLLOW) == nil && s.Mode&unix.S_IFMT != unix.S_IFDIR
	if locked && isFile && unix.Linkat(to.dir, to.name, spare.dir, spare.name, 0) == nil {
		checkpoint("linked")
		return rename(from, to, 0)
	}
	if err := rename(to, spare, 0); err != nil {
		return err
	}
	checkpoint("moved aside")
	return move(from, to)
}
