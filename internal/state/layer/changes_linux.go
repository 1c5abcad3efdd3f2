package layer

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sys/glob"
)

// draft is the name under which Apply writes each file, in its directory.
const draft = ".contain-apply"

// carried is the part of a mode that comes across. A set-ID program would run with its owner's rights.
func carried(info fs.FileInfo) fs.FileMode {
	if info.IsDir() {
		return info.Mode() &^ fs.ModeSetuid
	}
	return info.Mode() &^ (fs.ModeSetuid | fs.ModeSetgid)
}

type comparison struct {
	*Layer
	base    base
	changes []Change
}

// Changes lists how the workspace would change, in an order in which that can be
// done: a directory's removal after its entries', and its creation before.
func (l *Layer) Changes() ([]Change, error) {
	b, err := l.readBase()
	if err != nil {
		return nil, err
	}
	c := &comparison{Layer: l, base: b}
	if err := c.compareDir(".", true, false); err != nil {
		return nil, fmt.Errorf("reading the overlay %q: %w", l.name, err)
	}
	c.markProtected()
	return c.changes, nil
}

func (c *comparison) note(name string, before, after fs.FileInfo) {
	conflict := stampOf(c.lower, name, before) != c.base[name]
	switch {
	case before == nil && c.Applying, before != nil && before.IsDir() && c.Applying: // an interrupted Apply may have done that
		conflict = false
	case before != nil && after != nil && before.IsDir() && after.IsDir() && c.base[name] == "":
		conflict = false
	}
	c.changes = append(c.changes, Change{Path: name, Before: before, After: after, Conflict: conflict})
}

func (c *comparison) compareDir(dir string, inLower, replaced bool) error {
	return c.inUpper(dir, func(entries []fs.DirEntry, opaque bool) error {
		replaced = replaced || opaque
		kept := map[string]bool{}
		slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
		for _, entry := range entries {
			if kept[entry.Name()] = true; entry.Name() == draft {
				continue
			}
			if err := c.compare(path.Join(dir, entry.Name()), inLower, replaced); err != nil {
				return err
			}
		}
		if replaced && inLower {
			return c.removeEntries(dir, kept)
		}
		return nil
	})
}

func (c *comparison) compare(name string, inLower, replaced bool) (err error) {
	var before, after fs.FileInfo
	if after, err = c.upper.Lstat(name); err != nil {
		return err
	}
	if inLower { // so no link is on the way to it
		if before, err = c.lower.Lstat(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	wasDir := before != nil && before.IsDir()
	if wasDir && !after.IsDir() {
		if err := c.removeEntries(name, nil); err != nil {
			return err
		}
	}
	switch kind := after.Mode().Type(); {
	case kind == fs.ModeDir:
		// A directory is copied into the layer for its entries' sake, with the mode that it then had.
		if !wasDir || carried(before) != carried(after) && stampOf(c.upper, name, after) != c.base[name] {
			c.note(name, before, after)
		}
		return c.compareDir(name, wasDir, replaced)
	case kind != 0 && kind != fs.ModeSymlink: // the mark of a deletion; or a FIFO or socket, which does not come across
		if before != nil {
			c.note(name, before, nil)
		}
	case c.base[name] != "" && indexStamp(c.upper, name) == c.base[name]: // Git has only refreshed it
	default:
		same, err := c.same(name, before, after)
		if !same {
			c.note(name, before, after)
		}
		return err
	}
	return nil
}

// removeEntries notes the removal of what the workspace has in dir, but for the names that are kept.
func (c *comparison) removeEntries(dir string, kept map[string]bool) error {
	entries, err := os.ReadDir(c.Workspace + "/" + dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name := path.Join(dir, entry.Name())
		if kept[entry.Name()] || entry.Name() == draft {
			continue
		}
		before, err := c.lower.Lstat(name)
		if err == nil && before.IsDir() {
			err = c.removeEntries(name, nil)
		}
		if err != nil {
			return err
		}
		c.note(name, before, nil)
	}
	return nil
}

func (c *comparison) same(name string, before, after fs.FileInfo) (bool, error) {
	if before == nil || carried(before) != carried(after) || before.Size() != after.Size() {
		return false, nil
	}
	old, err := open(c.lower, name, before)
	if err != nil {
		return false, err
	}
	defer old.Close()
	current, err := open(c.upper, name, after)
	if err != nil {
		return false, err
	}
	defer current.Close()
	size := min(after.Size()+1, 64<<10)
	a, b := make([]byte, size), make([]byte, size)
	for {
		n, err := io.ReadFull(old, a)
		m, _ := io.ReadFull(current, b)
		if equal := bytes.Equal(a[:n], b[:m]); !equal || err != nil {
			return equal && (err == io.EOF || err == io.ErrUnexpectedEOF), nil //nolint:errorlint // ReadFull returns them bare
		}
	}
}

// open reads a file, or the text of a symbolic link.
func open(root *os.Root, name string, info fs.FileInfo) (io.ReadCloser, error) {
	if info != nil && info.Mode().Type() == fs.ModeSymlink {
		text, err := root.Readlink(name)
		return io.NopCloser(strings.NewReader(text)), err
	} else if info == nil || !info.Mode().IsRegular() {
		return io.NopCloser(strings.NewReader("")), nil
	}
	file, err := root.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if errors.Is(err, fs.ErrPermission) {
		for i, c := range name {
			if c == '/' {
				defer unlock(root, name[:i], 0o500)()
			}
		}
		defer unlock(root, name, 0o400)()
		file, err = root.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0)
	}
	return file, err
}

// Contents returns what a path holds in the workspace and in the layer.
func (l *Layer) Contents(c Change) (before, after []byte, err error) {
	read := func(root *os.Root, info fs.FileInfo) ([]byte, error) {
		file, err := open(root, c.Path, info)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		return io.ReadAll(file)
	}
	if before, err = read(l.lower, c.Before); err == nil {
		after, err = read(l.upper, c.After)
	}
	return before, after, err
}

func (c *comparison) markProtected() {
	for _, pattern := range c.Protected {
		pattern, ifNew := strings.CutPrefix(pattern, IfNew)
		fixed, rest := glob.Split(pattern)
		for i := range c.changes {
			change := &c.changes[i]
			if change.After == nil {
				continue
			}
			switch name := c.Workspace + "/" + change.Path; {
			case change.After.Mode().Type() == fs.ModeSymlink && glob.Beneath(fixed, name): // it leads the path elsewhere
				change.Protected = true
			case !strings.HasPrefix(name, fixed), ifNew && change.Before != nil && change.Before.IsDir() && change.After.IsDir():
			case rest == "" && (name == fixed || name[len(fixed)] == '/'), rest != "" && glob.Match(pattern, name):
				change.Protected = true
			}
		}
	}
}
