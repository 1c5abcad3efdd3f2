package layer

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A base has a stamp for each path of a workspace. It is stored as path, NUL, stamp, NUL.
// If a path is there twice, the last counts.
type base map[string]string

// stampOf returns a text that changes whenever a file does, or "" if info is nil. Of a directory it has only the mode.
func stampOf(t *tree, name string, info fs.FileInfo) string {
	if info == nil {
		return ""
	}
	if staged := indexStamp(t, name); staged != "" {
		return staged
	}
	s := stat(info)
	if info.IsDir() {
		return "d" + strconv.FormatUint(uint64(s.Mode&0o7777), 8)
	}
	return strconv.FormatUint(s.Ino, 10) + "@" + strconv.FormatInt(s.Ctim.Nano(), 10)
}

// movedStamp stands in for the stamp of a file that Apply has moved, which changed its ctime.
func movedStamp(m mark) string {
	return fmt.Sprintf("m%d,%o,%d,%d", m.Inode, m.Mode, m.Size, m.Modified)
}

// has reports whether a file of the workspace is as it was recorded.
func (b base) has(t *tree, name string, info fs.FileInfo) bool {
	was := b[name]
	if info != nil && strings.HasPrefix(was, "m") {
		return was == movedStamp(markOf(info))
	}
	return was == stampOf(t, name, info)
}

func appendPair(text []byte, name, value string) []byte {
	return append(append(append(append(text, name...), 0), value...), 0)
}

func (l *Layer) readBase() (base, error) {
	text, err := os.ReadFile(l.dir + "/base")
	fields := strings.Split(string(text), "\x00")
	b := make(base, len(fields)/2)
	for ; len(fields) > 2; fields = fields[2:] {
		b[fields[0]] = fields[1]
	}
	return b, err
}

// amendBase replaces some of the stamps.
func (l *Layer) amendBase(stamps base) error {
	if len(stamps) == 0 {
		return nil
	}
	text, err := os.ReadFile(l.dir + "/base")
	if err != nil {
		return err
	}
	for name, stamp := range stamps {
		text = appendPair(text, name, stamp)
	}
	return l.write("base", text, true)
}

// A survey records a workspace, but for what its layer hides.
type survey struct {
	*Layer
	covered map[string]bool // whether a path hides all that the workspace has there
	copied  map[string]bool // the layer's directories that do not
	text    []byte
}

// rebase records the workspace as the next run will see it. Where the layer
// already hides it, what was recorded stands, so that a change there is a conflict.
func (l *Layer) rebase() error {
	old, err := l.readBase()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	s := survey{Layer: l, covered: map[string]bool{"": false}, copied: map[string]bool{}}
	if err := s.findCovered(""); err != nil {
		return fmt.Errorf("reading the overlay %q: %w", l.name, err)
	}
	s.add("")
	if len(s.covered) > 1 || len(s.copied) > 1 {
		for name, stamp := range old {
			if s.copied[name] || s.hidden(name) {
				s.text = appendPair(s.text, name, stamp)
			}
		}
	}
	return l.write("base", s.text, false)
}

func (s *survey) hidden(name string) bool {
	if covered, known := s.covered[name]; known {
		return covered
	}
	dir, _ := split(name)
	s.covered[dir] = s.hidden(dir)
	return s.covered[dir]
}

func (s *survey) add(dir string) {
	names, _ := s.lower.list(dir) // whatever is found there later counts as changed
	for _, last := range names {
		name := join(dir, last)
		if last == packedRefs { // which comes before refs, where a loose one overrules it
			for ref, value := range readPackedRefs(s.lower, dir) {
				if ref = join(dir, ref); !s.copied[ref] && !s.hidden(ref) {
					s.text = appendPair(s.text, ref, value)
				}
			}
		}
		if s.covered[name] {
			continue
		}
		info := s.lower.peek(name)
		if info != nil && !s.copied[name] {
			s.text = appendPair(s.text, name, stampOf(s.lower, name, info))
		}
		if isDir(info) {
			s.add(name)
		}
	}
}

func (s *survey) findCovered(dir string) error {
	if opaque, err := s.opaque(dir); err != nil || opaque {
		s.covered[dir] = true
		return err
	}
	s.copied[dir] = true
	names, err := s.upper.list(dir)
	if err != nil {
		return err
	}
	for _, last := range names {
		if name := join(dir, last); !isDir(s.upper.peek(name)) {
			s.covered[name] = true
		} else if err := s.findCovered(name); err != nil {
			return err
		}
	}
	return nil
}

// opaque reports whether one of the layer's directories has replaced the workspace's.
func (l *Layer) opaque(dir string) (bool, error) {
	fd, err := l.upper.openFD(dir)
	if err != nil {
		return false, err
	}
	defer unix.Close(fd)
	value := make([]byte, 1)
	n, _ := unix.Fgetxattr(fd, "user.overlay.opaque", value)
	return n == 1 && value[0] == 'y', nil
}
