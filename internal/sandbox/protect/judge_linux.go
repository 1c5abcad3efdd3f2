package protect

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sandbox/git"
	"github.com/contain/contain/internal/wire"
)

// A Judge decides, with Git's help, how each file that a search has found is protected.
type Judge struct {
	Git git.Tool
	Env []string // the workload's variables
	// Memory is a directory with a mark for each file that has been hidden. It may be empty.
	Memory string
}

// ByRepository groups paths by the root of the innermost working tree that holds each.
func ByRepository(paths []string) map[string][]string {
	groups, roots := map[string][]string{}, map[string]string{"/": ""}
	var rootOf func(dir string) string
	rootOf = func(dir string) string {
		root, known := roots[dir]
		if !known {
			if root = dir; git.Open(dir) == nil {
				root = rootOf(path.Dir(dir))
			}
			roots[dir] = root
		}
		return root
	}
	for _, name := range paths {
		if root := rootOf(path.Dir(name)); root != "" {
			groups[root] = append(groups[root], name)
		}
	}
	return groups
}

// Tracked returns those of paths that Git tracks. If it cannot say, they are untracked, and so the better protected.
func (j Judge) Tracked(paths []string) map[string]bool { return ask(j.Git.Tracked, paths) }

func ask(question func(root string, paths []string) (map[string]bool, error), paths []string) map[string]bool {
	all := map[string]bool{}
	for root, group := range ByRepository(paths) {
		answer, _ := question(root, group)
		for name, yes := range answer {
			all[name] = yes
		}
	}
	return all
}

// Secrets returns the covers for those of the files that are secrets, and the others.
func (j Judge) Secrets(files []string) (covers []wire.Cover, readable []wire.File) {
	var suspected []string
	for _, name := range files {
		version := VersionOf(name)
		switch rest, verdict := Examine(name, j.Env); verdict {
		case Secret:
			covers, suspected = append(covers, wire.Cover{Kind: wire.Hidden, Path: name}), append(suspected, name)
		case Redacted:
			covers, suspected = append(covers, wire.Cover{Kind: wire.Substituted, Path: name, Text: rest}), append(suspected, name)
		default:
			readable = append(readable, wire.File{Path: name, Version: version})
		}
	}
	if len(suspected) == 0 {
		return nil, readable
	}
	// A workload can add a name to the index, but not the digest of a file that it cannot read.
	// So a file that has been hidden once stays so until the index has its very content.
	remembers := j.Memory != "" && os.MkdirAll(j.Memory, 0o700) == nil
	mark := func(name string) string {
		sum := sha256.Sum256([]byte(name))
		return j.Memory + "/" + hex.EncodeToString(sum[:16])
	}
	tracked := j.Tracked(suspected)
	copies := j.builtCopies(suspected, tracked)
	staged := ask(j.Git.Staged, slices.DeleteFunc(suspected, func(name string) bool {
		return !tracked[name] || remembers && unix.Access(mark(name), unix.F_OK) != nil
	}))
	return slices.DeleteFunc(covers, func(c wire.Cover) bool {
		// What Git stores of a link says nothing of the file to which it leads.
		stored := (staged[c.Path] || copies[c.Path]) && VersionOf(c.Path).Mode&unix.S_IFMT == unix.S_IFREG
		open := stored || tracked[c.Path] && remembers && unix.Access(mark(c.Path), unix.F_OK) != nil
		if open {
			readable = append(readable, wire.File{Path: c.Path, Version: VersionOf(c.Path)})
		}
		if remembers && stored {
			_ = unix.Unlink(mark(c.Path)) // or it is hidden again when it is edited
		} else if remembers && !open {
			_ = unix.Mknod(mark(c.Path), unix.S_IFREG|0o600, 0) // most exist already
		}
		return open
	}), readable
}

// builtCopies returns those of the files that a build has copied from tracked ones, as Maven does a test's key store.
// Hidden, they would fail the tests, and the removal of their directory.
func (j Judge) builtCopies(files []string, tracked map[string]bool) map[string]bool {
	if len(tracked) == 0 {
		return nil
	}
	return ask(func(root string, files []string) (map[string]bool, error) {
		built := func(name string) bool { return !InSource(name[len(root):]) }
		if !slices.ContainsFunc(files, built) {
			return map[string]bool{}, nil
		}
		copies, err := j.Git.Staged(root, files)
		maps.DeleteFunc(copies, func(name string, _ bool) bool { return !built(name) })
		return copies, err
	}, files)
}

// The most content that is kept of one tracked file of settings, and of all.
const maxKept, maxAllKept = 256 << 10, 2 << 20

// Settings divides obeyed paths into those that a mount makes read-only, and the files that a guard
// watches. Git replaces a tracked file by removing it, which a mount refuses, and so does a build its own output.
func (j Judge) Settings(settings []Setting) (frozen []string, watched []wire.File) {
	var files []string
	for _, s := range settings {
		if !s.Dir && s.Zone == Source {
			files = append(files, s.Path)
		}
	}
	tracked, open, room := j.Tracked(files), map[string]bool{}, maxAllKept
	for _, s := range settings {
		file := wire.File{Path: s.Path, Version: VersionOf(s.Path)}
		if tracked[s.Path] {
			if file = Snapshot(s.Path); file.Content == nil || len(*file.Content) > room {
				continue
			}
			room -= len(*file.Content)
		} else if s.Zone == Source {
			continue
		}
		for name := s.Path; len(name) >= len(s.Top); name = path.Dir(name) {
			open[name] = true
		}
		if !s.Dir {
			watched = append(watched, file)
		}
	}
	for _, s := range settings {
		if !open[s.Path] && (s.Path == s.Top || open[path.Dir(s.Path)]) && !IsSetAside(s.Path) {
			frozen = append(frozen, s.Path)
		}
	}
	return frozen, watched
}

// VersionOf says what is at a path now. It is zero if nothing is.
func VersionOf(name string) wire.Version {
	var stat unix.Stat_t
	if unix.Lstat(name, &stat) != nil {
		return wire.Version{}
	}
	return wire.Version{Inode: stat.Ino, Changed: stat.Ctim.Nano(), Size: stat.Size, Mode: stat.Mode}
}

// Snapshot returns a file with its content, if it is regular and small.
func Snapshot(name string) wire.File {
	file := wire.File{Path: name, Version: VersionOf(name)}
	if file.Version.Mode&unix.S_IFMT == unix.S_IFREG && file.Version.Size <= maxKept {
		if content, err := Read(name, maxKept); err == nil {
			file.Content = &content
		}
	}
	return file
}

// AsideSuffix ends the name of a file that has been set aside. A number may follow it.
const AsideSuffix = ".untrusted"

// IsSetAside reports whether a file has such a name.
func IsSetAside(name string) bool {
	return strings.HasSuffix(strings.TrimRight(name, ".0123456789"), AsideSuffix)
}
