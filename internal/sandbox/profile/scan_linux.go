package profile

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sys/glob"
)

// depth is how many levels of directories below the workspace are searched.
const depth = 2

const readAndEnter = 0o5 // for access(2)

// A memo is what the last scan of a workspace saw, by path from the workspace. It
// spares reading a directory that has not changed, and keeps a secret file hidden
// even if a workload has since rewritten .gitignore. The workload cannot see it.
type memo map[string]note

// A note is about a directory, or a hidden file.
type note struct {
	changed int64  // its ctime; 0 if that was too recent to rely on
	names   string // those of a directory's entries that matter, with slashes between
}

const (
	memoHeader = "contain-scan 1\x00"
	hiddenFile = "/" // as a note's names
)

func parseMemo(text string) memo {
	rest, ok := strings.CutPrefix(text, memoHeader)
	if !ok {
		return nil
	}
	fields := strings.Split(rest, "\x00")
	m := make(memo, len(fields)/3)
	for ; len(fields) > 3; fields = fields[3:] {
		changed, _ := strconv.ParseInt(fields[1], 10, 64) // 0 has it read again
		m[fields[0]] = note{changed, fields[2]}
	}
	return m
}

func (m memo) String() string {
	text := []byte(memoHeader)
	for path, n := range m {
		text = append(append(text, path...), 0)
		text = append(strconv.AppendInt(text, n.changed, 10), 0)
		text = append(append(text, n.names...), 0)
	}
	return string(text)
}

type scan struct {
	*finder
	root        int // the workspace, from which paths are quicker to follow
	before, now memo
	began       time.Time
}

// scan finds the secrets, settings and other repositories in the workspace.
func (f *finder) scan() error {
	root, err := unix.Open(f.Workspace+"/.", unix.O_RDONLY|unix.O_CLOEXEC, 0) // the dot takes permission to enter
	if err != nil {
		return fmt.Errorf("cannot search the workspace %s for what to protect: %w", f.Workspace, err)
	}
	defer unix.Close(root)
	s := scan{finder: f, root: root, began: time.Now()}
	name := "scan-" + digest(f.Workspace)
	if f.store != "" {
		s.before = parseMemo(string(readUpTo(f.store+"/"+name, 64<<20)))
	}
	s.now = make(memo, len(s.before))
	f.Watch.Root, f.Watch.Names, f.Watch.Depth = f.Workspace, []string{".git"}, depth
	s.visit(f.Workspace, 0)
	if f.store != "" && !maps.Equal(s.before, s.now) {
		if err := replaceFile(f.store+"/"+name, s.now.String()); err != nil {
			f.warn("the list of hidden files could not be kept: %v", err)
		}
	}
	return nil
}

// settled returns a file's ctime, or 0 if a change now could leave it the same.
func (s *scan) settled(stat *unix.Stat_t) int64 {
	tick := 50 * time.Millisecond
	if stat.Ctim.Nsec == 0 {
		tick = 2 * time.Second
	}
	if changed := stat.Ctim.Nano(); s.began.UnixNano()-changed > int64(tick) {
		return changed
	}
	return 0
}

func (s *scan) visit(dir string, level int) {
	var stat unix.Stat_t
	key := dir[len(s.Workspace):]
	if unix.Fstatat(s.root, "."+key, &stat, unix.AT_SYMLINK_NOFOLLOW) != nil || stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		return
	}
	n := s.before[key]
	if changed := s.settled(&stat); changed == 0 || changed != n.changed {
		names, err := interesting(dir, level < depth)
		if errors.Is(err, fs.ErrPermission) { // a workload may have closed it, to open it again once the scan is past
			s.Hide = append(s.Hide, glob.Quote(dir))
			return
		}
		n = note{changed, names}
	}
	s.now[key] = n
	s.Watch.Dirs, s.Watch.Changed = append(s.Watch.Dirs, key), append(s.Watch.Changed, n.changed)
	if n.names == "" {
		return
	}
	for name := range strings.SplitSeq(n.names, "/") {
		switch path := dir + "/" + name; {
		case name == "Cargo.toml":
			s.hasCrate = true
		case name == ".git":
			s.protectNested(dir)
		case slices.Contains(dev().DenyWrite, name):
			if !strings.Contains(key, "/node_modules") { // packages ship such files, and must stay removable
				s.freeze(path)
			}
		case name[0] == '.' && s.secret(path):
			s.Hide = append(s.Hide, glob.Quote(path))
		case level < depth:
			s.visit(path, level+1)
		}
	}
}

func interesting(dir string, withDirs bool) (string, error) {
	if err := unix.Access(dir, readAndEnter); err != nil {
		return "", err
	}
	entries, err := os.ReadDir(dir)
	var names []string
	for _, entry := range entries {
		if entry.Name()[0] == '.' || entry.Name() == "Cargo.toml" || withDirs && entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	return strings.Join(names, "/"), err
}

// secret reports whether path is a file to hide.
func (s *scan) secret(path string) bool {
	name, key := filepath.Base(path), path[len(s.Workspace):]
	if !slices.ContainsFunc(dev().Hide, func(pattern string) bool { return glob.Match(pattern, name) }) ||
		slices.Contains([]string{".example", ".sample", ".template", ".dist"}, filepath.Ext(name)) || strings.Contains(key, "/node_modules/") {
		return false
	}
	var stat unix.Stat_t
	if unix.Stat(path, &stat) != nil || stat.Mode&unix.S_IFMT == unix.S_IFDIR { // a virtual environment, often
		return false
	}
	last, now := s.before[key], note{s.settled(&stat), hiddenFile}
	if last != now || now.changed == 0 {
		repo := s.repositoryOf(path)
		if repo != nil && (last.names != hiddenFile && !s.ignores(repo, path) || staged(repo, path)) {
			return false
		}
	}
	s.now[key] = now
	return true
}
