package protected

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sys/glob"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// Check returns the sandbox's part of the report, with the paths that went
// unprotected. Call it once the workload is dead.
func Check(isolation wire.Isolation) *report.Sandbox {
	if isolation.Watch == nil {
		return isolation.Protections
	}
	sandbox := *isolation.Protections
	sandbox.Unprotected = lapses(isolation.Watch)
	return &sandbox
}

// Identify says which file is at path now. Its Inode is 0 if there is none.
func Identify(path string) wire.Covered {
	var x unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_INO|unix.STATX_BTIME, &x)
	if err == nil && x.Mask&unix.STATX_BTIME != 0 {
		return wire.Covered{Path: path, Inode: x.Ino, Born: x.Btime.Sec*1e9 + int64(x.Btime.Nsec)}
	}
	var stat unix.Stat_t
	if errors.Is(err, unix.ENOENT) || unix.Lstat(path, &stat) != nil {
		return wire.Covered{Path: path}
	}
	return wire.Covered{Path: path, Inode: stat.Ino}
}

func lapses(w *wire.Watch) []report.Unprotected {
	c := check{Watch: w, seen: map[string]bool{}}
	for _, path := range w.SetAside {
		if setAside(path) {
			c.note(path, report.LapseSetAside)
		}
	}
	covered := map[string]bool{}
	for _, known := range w.Known {
		covered[known.Path] = covered[known.Path] || known.Inode != 0
		if known.Inode != 0 && Identify(known.Path) != known {
			c.note(known.Path, report.LapseReplaced)
		}
		c.seen[known.Path] = true
	}
	for _, pattern := range w.Patterns {
		found, err := glob.Find(pattern)
		for _, path := range found {
			if glob.Match(pattern, path) {
				c.note(path, report.LapseCreated)
			} else if !covered[path] { // a directory on the way has been closed
				covered[path], c.seen[path] = true, false
				c.note(path, report.LapseUnchecked)
			}
		}
		if err != nil {
			c.note(pattern, report.LapseUnchecked)
		}
	}
	c.checkDirs()
	if len(c.found) > report.MaxListed {
		c.found = append(c.found[:report.MaxListed-1], report.Unprotected{Path: "**", Cause: report.LapseUnchecked})
	}
	return c.found
}

type check struct {
	*wire.Watch
	seen   map[string]bool
	listed map[string]bool
	found  []report.Unprotected
}

func (c *check) note(path string, cause report.Lapse) {
	if !c.seen[path] {
		c.seen[path] = true
		c.found = append(c.found, report.Unprotected{Path: path, Cause: cause})
	}
}

// setAside renames path, if it exists. The workload may have put something in the way.
func setAside(path string) bool {
	if _, err := os.Lstat(path); err != nil {
		return false
	}
	_ = os.RemoveAll(path + ".untrusted") // if this fails, so does the next, and the path is reported as created
	return os.Rename(path, path+".untrusted") == nil
}

func (c *check) checkDirs() {
	if len(c.Dirs) == 0 {
		return
	}
	root, err := unix.Open(c.Root, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		c.note(c.Root, report.LapseUnchecked)
		return
	}
	defer unix.Close(root)
	for i, dir := range c.Dirs {
		var stat unix.Stat_t
		if unix.Fstatat(root, "."+dir, &stat, unix.AT_SYMLINK_NOFOLLOW) == nil && stat.Mode&unix.S_IFMT == unix.S_IFDIR && stat.Ctim.Nano() != c.Changed[i] {
			c.read(c.Root+dir, strings.Count(dir, "/"))
		}
	}
}

// read looks for the names in dir, and in those of its directories that are new.
func (c *check) read(dir string, depth int) {
	if c.listed == nil {
		c.listed = make(map[string]bool, len(c.Dirs))
		for _, dir := range c.Dirs {
			c.listed[c.Root+dir] = true
		}
	}
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		c.note(dir, report.LapseUnchecked)
	}
	for _, entry := range entries {
		if slices.Contains(c.Names, entry.Name()) {
			c.note(dir+"/"+entry.Name(), report.LapseCreated)
		} else if path := dir + "/" + entry.Name(); entry.IsDir() && depth < c.Depth && !c.listed[path] && !c.seen[path] {
			c.read(path, depth+1)
		}
	}
}
