package glob

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"
)

// MaxEntries is how many directory entries one search may read.
const MaxEntries = 1_000_000

// ErrTooWide is the error for a search that would read more.
var ErrTooWide = errors.New("it takes reading more than a million names")

// Find returns the paths that match an absolute pattern. It does not look inside a
// match, or follow a symbolic link after the first wildcard. A directory that it
// may not read counts as a match, since it could hold one.
func Find(pattern string) ([]string, error) {
	fixed, rest := Split(pattern)
	s := search{left: MaxEntries}
	if rest != "" {
		s.elements = strings.Split(strings.TrimRight(rest, "/"), "/")
	}
	err := s.probe(fixed, begin(s.elements), rest != "")
	return s.found, err
}

type search struct {
	elements []string
	found    []string
	left     int
}

// probe visits a path that may not exist.
func (s *search) probe(name string, at positions, follow bool) error {
	stat := os.Lstat
	if follow {
		stat = os.Stat
	}
	info, err := stat(name)
	if err == nil {
		return s.visit(name, info.IsDir(), at)
	}
	if errors.Is(err, fs.ErrPermission) {
		for err != nil && name != "/" {
			name = path.Dir(name)
			_, err = os.Lstat(name)
		}
	}
	return s.failed(name, err)
}

// failed notes that name could not be looked into. A nil error is a want of permission.
func (s *search) failed(name string, err error) error {
	switch {
	case err == nil, errors.Is(err, fs.ErrPermission):
		s.found = append(s.found, name)
	case !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR):
		return err
	}
	return nil
}

func (s *search) visit(name string, isDir bool, at positions) error {
	switch {
	case at.has(len(s.elements)):
		s.found = append(s.found, name)
		return nil
	case !isDir || len(at) == 0:
		return nil
	case len(at) == 1 && !IsPattern(s.elements[at[0]]):
		return s.probe(path.Join(name, s.elements[at[0]]), positions(nil).add(s.elements, at[0]+1), false)
	}
	entries, err := os.ReadDir(name)
	if err != nil {
		return s.failed(name, err)
	}
	if s.left -= len(entries); s.left < 0 {
		return ErrTooWide
	}
	for _, entry := range entries {
		if after := at.next(s.elements, entry.Name()); len(after) > 0 {
			if err := s.visit(path.Join(name, entry.Name()), entry.IsDir(), after); err != nil {
				return err
			}
		}
	}
	return nil
}
