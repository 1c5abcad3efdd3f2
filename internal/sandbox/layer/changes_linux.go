package layer

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sys/glob"
)

// oldDraft is a file that an interrupted Apply of version 1 may have left in any directory.
const oldDraft = ".contain-apply"

// carried is the part of a mode that comes across. A set-ID program would run with its owner's rights.
func carried(info fs.FileInfo) uint32 {
	if info.IsDir() {
		return stat(info).Mode &^ unix.S_ISUID
	}
	return stat(info).Mode &^ (unix.S_ISUID | unix.S_ISGID)
}

type comparison struct {
	*Layer
	gitDirs []string        // those of the workspace's that the layer has too
	made    map[string]bool // those that the sandbox has made
	changes []Change
	idle    []Change // what the layer has, but the workspace has no need of
}

// A scope is what the directories above a path say about it.
type scope struct {
	inLower  bool        // its directory is one in the workspace too
	replaced bool        // the layer hides all that the workspace has in its directory
	applied  bool        // its directory has been applied, so what appears there since is the outside's own
	git      *repository // the workspace's Git directory that holds it, or nil
}

// Changes lists how the workspace would change, at and beneath the paths if any are given. A directory comes just before its entries.
func (l *Layer) Changes(paths ...string) ([]Change, error) {
	selected, err := l.selectPaths(paths)
	if err != nil {
		return nil, err
	}
	changes, _, err := l.compare(selected)
	if err != nil {
		return nil, err
	}
	settings, err := l.changedSettings(selected)
	return append(changes, settings...), err
}

func (l *Layer) compare(selected selection) (changes, idle []Change, err error) {
	if l.phase == finishing {
		return nil, nil, nil
	}
	if err := l.readBase(); err != nil {
		return nil, nil, err
	}
	c := &comparison{Layer: l}
	l.lower.rewind()
	l.upper.rewind()
	if err := c.compareDir("", scope{inLower: true}); err != nil {
		return nil, nil, fmt.Errorf("reading the overlay %q: %w", l.name, err)
	}
	c.changes, c.idle = selected.filter(c.changes), selected.filter(c.idle)
	c.merge()
	for _, dir := range c.gitDirs {
		if selected.has(dir) {
			c.deletePacked(dir)
		}
	}
	// An object that was applied, and has since been packed or pruned outside, comes again only with what may need it.
	if !slices.ContainsFunc(c.changes, func(c Change) bool { return c.inGit != "" && !c.Skipped && !isStored(c.inGit) }) {
		c.changes = slices.DeleteFunc(c.changes, func(change Change) bool { return isStored(change.inGit) && c.isApplied(change.Path, change.After) })
	}
	c.markOverruled()
	c.markProtected()
	return c.changes, c.idle, nil
}

func (c *comparison) change(name string, before, after fs.FileInfo, in scope) Change {
	change := Change{Path: name, Before: before, After: after}
	change.inGit, change.applied = in.git.relative(name), c.layerStamp(name, after)
	return change
}

func (c *comparison) note(name string, before, after fs.FileInfo, in scope) {
	change := c.change(name, before, after, in)
	change.staged = indexStamp(c.lower, name)
	switch {
	case c.Applying && (before == nil || before.IsDir() || before.Name() == oldDraft): // Apply may have done that
	case isDir(before) && isDir(after) && c.base.stamp(name) == "":
	case before == nil && in.applied && change.inGit == "" && !c.base.isRecorded(name): // what the survey had there was long gone
	case before == nil && strings.HasPrefix(change.inGit, "refs/"):
		change.Conflict = c.packedOutside(in.git, change.inGit)
	default:
		change.Conflict = !c.base.has(c.lower, name, before)
	}
	if after != nil && carried(after) != stat(after).Mode {
		change.Note = "its set-ID bits are not applied"
	}
	c.changes = append(c.changes, change)
}

func (c *comparison) skip(name, why string, after fs.FileInfo) {
	c.changes = append(c.changes, Change{Path: name, After: after, Skipped: true, Note: why})
}

func (c *comparison) compareDir(dir string, in scope) error {
	opaque, err := c.opaque(dir)
	var names []string
	if err == nil {
		names, err = c.upper.list(dir)
	}
	if c.live && missing(err) { // the sandbox has just removed it
		return nil
	} else if err != nil {
		return err
	}
	if in.inLower && isGitDir(c.lower, dir) {
		in.git = &repository{dir: dir}
		c.gitDirs = append(c.gitDirs, dir)
	}
	if in.replaced = in.replaced || opaque; in.replaced && in.inLower {
		hidden, err := c.lower.list(dir)
		if err != nil {
			return err
		}
		names, in.applied = union(names, hidden), c.isApplied(dir, c.upper.peek(dir))
	} else if c.Applying && c.base.stamp(join(dir, oldDraft)) == "" && !slices.Contains(names, oldDraft) {
		names = append(names, oldDraft)
	}
	for _, last := range names {
		if err := c.comparePath(join(dir, last), in); err != nil && (!c.live || !missing(err)) {
			return err
		}
	}
	return nil
}

func (c *comparison) comparePath(name string, in scope) (err error) {
	var before, after fs.FileInfo
	if after, err = c.upper.lstat(name); err != nil {
		return err
	}
	if in.inLower {
		if before, err = c.lower.lstat(name); err != nil {
			return err
		}
	}
	inGit := in.git.relative(name)
	switch {
	case name == string(c.Scratch), strings.HasSuffix(inGit, ".lock"):
		return nil
	case after == nil && !in.replaced && !c.Applying: // the sandbox has just removed it
		return nil
	case !isDir(after) && !isStored(inGit) && c.isApplied(name, after), after == nil && in.applied && c.base.stamp(name) == "":
		return nil
	case inGit == "objects/info/alternates" && !isFile(after): // borrowed objects are not taken away either
		return nil
	case isStored(inGit):
		return c.compareStored(name, before, after, in)
	case isDir(before) && holdsHistory(c.lower, name, inGit) && (!isDir(after) || c.startsAfresh(name, in)):
		c.skip(name, "a repository's history is never removed", before)
		return nil
	case isDir(after):
		count := len(c.changes)
		c.compareDirItself(name, before, after, in)
		in.inLower = isDir(before)
		err = c.compareDir(name, in)
		if !in.inLower && len(c.changes) == count+1 && c.isApplied(name, after) { // it was removed outside afterwards
			c.changes = c.changes[:count]
		}
		return err
	case after == nil || after.Mode().Type() == fs.ModeIrregular:
		special := after != nil && stat(after).Mode&unix.S_IFMT != unix.S_IFCHR // which marks a deletion
		if before != nil && (!special || before.Mode().Type() != fs.ModeIrregular) {
			c.note(name, before, nil, in)
			err = c.removeEntries(name, before, in)
		} else if before == nil && !special {
			c.idle = append(c.idle, c.change(name, nil, nil, in))
		}
		if special {
			c.skip(name, "FIFOs and sockets are not applied", after)
		}
		return err
	case before != nil && c.base.stamp(name) != "" && contentStamp(c.upper, name, after) == c.base.stamp(name): // Git has only written it again
		return nil
	}
	if same, err := c.same(name, before, after); err != nil {
		return err
	} else if same {
		c.idle = append(c.idle, c.change(name, before, after, in))
		return nil
	}
	c.note(name, before, after, in)
	return c.removeEntries(name, before, in)
}

// startsAfresh reports whether the layer has emptied a Git directory of the workspace, or put another in its place.
func (c *comparison) startsAfresh(dir string, in scope) bool {
	hides := func(name string) bool {
		opaque, _ := c.opaque(name) // an error comes again when it is read
		info := c.upper.peek(name)
		return opaque || info != nil && !info.IsDir()
	}
	if _, last := split(dir); last == "modules" && in.git.relative(dir) == last {
		return hides(dir)
	}
	return isGitDir(c.lower, dir) && (in.replaced || hides(dir) || hides(join(dir, "objects")))
}

func (c *comparison) compareDirItself(name string, before, after fs.FileInfo, in scope) {
	// A directory is copied into the layer for its entries' sake, with the mode that it then had.
	if !isDir(before) || carried(before) != carried(after) && stampOf(c.upper, name, after) != c.base.stamp(name) {
		c.note(name, before, after, in)
	} else if in.git == nil { // once it counts as applied, it can follow the workspace again
		c.idle = append(c.idle, c.change(name, before, after, in))
	}
	if isDir(before) && !maps.Equal(c.lower.attributes(name), c.upper.attributes(name)) {
		c.skip(name, "the extended attributes of a directory that exists are not applied", after)
	}
}

// compareStored notes what the layer adds to a store of Git's objects. What is
// there is never removed or replaced, since anything outside may have come to need it.
func (c *comparison) compareStored(name string, before, after fs.FileInfo, in scope) error {
	switch inGit := in.git.relative(name); {
	case isCache(inGit):
	case isDir(after) && (before == nil || before.IsDir()):
		in.inLower = before != nil
		return c.compareDir(name, in)
	case isFile(after) && before == nil:
		c.changes = append(c.changes, c.change(name, nil, after, in))
	case isFile(after): // Git touches an object that it finds it has
		c.idle = append(c.idle, c.change(name, before, after, in))
	}
	return nil
}

// removeEntries notes the removal of what the workspace has in dir, if that is a directory.
func (c *comparison) removeEntries(dir string, info fs.FileInfo, in scope) error {
	if !isDir(info) {
		return nil
	}
	names, err := c.lower.list(dir)
	for _, last := range names {
		name := join(dir, last)
		before, err := c.lower.lstat(name)
		if before != nil {
			c.note(name, before, nil, in)
			err = c.removeEntries(name, before, in)
		}
		if err != nil {
			return err
		}
	}
	return err
}

func (c *comparison) same(name string, before, after fs.FileInfo) (bool, error) {
	if before != nil && stat(after).Nlink > 1 && c.base.has(c.lower, name, before) { // it must arrive with its new links
		return false, nil
	}
	return c.equal(name, before, after)
}

// identical is equal for a caller to whom a file that cannot be read differs.
func (l *Layer) identical(name string, before, after fs.FileInfo) bool {
	equal, _ := l.equal(name, before, after)
	return equal
}

func (l *Layer) equal(name string, before, after fs.FileInfo) (bool, error) {
	if before == nil || carried(before) != carried(after) || before.Size() != after.Size() {
		return false, nil
	}
	old, err := open(l.lower, name, before)
	if err != nil {
		return false, nil //nolint:nilerr // what cannot be read is not known to be the same
	}
	defer old.Close()
	current, err := open(l.upper, name, after)
	if err != nil {
		return false, err
	}
	defer current.Close()
	size := min(after.Size()+1, 64<<10)
	a, b := make([]byte, size), make([]byte, size)
	for {
		n, err := io.ReadFull(old, a)
		m, _ := io.ReadFull(current, b)
		if !bytes.Equal(a[:n], b[:m]) {
			return false, nil
		} else if err != nil {
			ended := err == io.EOF || err == io.ErrUnexpectedEOF //nolint:errorlint // ReadFull returns them bare
			return ended && maps.Equal(l.lower.attributes(name), l.upper.attributes(name)), nil
		}
	}
}

// open reads a file, or the text of a symbolic link.
func open(t *tree, name string, info fs.FileInfo) (io.ReadCloser, error) {
	if info != nil && info.Mode().Type() == fs.ModeSymlink {
		text, err := t.readlink(name)
		return io.NopCloser(strings.NewReader(text)), err
	} else if !isFile(info) {
		return io.NopCloser(strings.NewReader("")), nil
	}
	return t.open(name)
}

func read(t *tree, name string, info fs.FileInfo) ([]byte, error) {
	file, err := open(t, name, info)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}

// Contents returns what a path holds in the workspace, and what it would hold.
func (l *Layer) Contents(c Change) (before, after []byte, err error) {
	if before, err = read(l.lower, c.Path, c.Before); err != nil || c.Merged {
		return before, c.merged, err
	} else if c.settings {
		return before, before, nil
	}
	after, err = read(l.upper, c.Path, c.After)
	return before, after, err
}

func (c *comparison) markProtected() {
	harmless := c.markRepositories()
	for i := range c.changes {
		if change := &c.changes[i]; change.After != nil && !change.Skipped {
			name := c.lowerPath(change.Path)
			change.Protected = change.Protected || slices.ContainsFunc(c.Protected, func(pattern text) bool {
				excused := strings.HasPrefix(string(pattern), IfNew) && harmless[change.Path]
				return !excused && forbids(string(pattern), name, change)
			})
		}
	}
}

// forbids reports whether a protected pattern is against the change to an absolute name.
func forbids(pattern, name string, c *Change) bool {
	pattern, ifNew := strings.CutPrefix(pattern, IfNew)
	fixed, rest := glob.Split(pattern)
	switch {
	case c.After.Mode().Type() == fs.ModeSymlink && glob.Beneath(fixed, name): // it leads the path elsewhere
		return true
	case !strings.HasPrefix(name, fixed), ifNew && isDir(c.Before) && c.After.IsDir():
		return false
	case rest == "":
		return name == fixed || name[len(fixed)] == '/'
	}
	ends, _ := path.Match(path.Base(rest), path.Base(name)) // which spares most names a match at every depth
	return ends && glob.Match(pattern, name)
}
