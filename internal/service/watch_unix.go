//go:build unix

package service

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/contain/contain/internal/sys/glob"
)

const (
	// A burst of changes ends after a pause of quiet, or at longestBurst.
	quiet        = 100 * time.Millisecond
	longestBurst = 5 * time.Second

	maxDirectories = 20000 // the rest of a user's inotify watches are an editor's
)

// A change is a burst of changes, or the reason that no more can be seen.
type change struct {
	path string // one of them
	err  error
}

type watcher struct {
	*fsnotify.Watcher
	patterns []pattern
	dirs     map[string]bool
}

// A pattern is split at its first wildcard.
type pattern struct {
	whole, fixed string
	depth        int  // of its matches beneath fixed, or -1 for any
	ignored      bool // fixed is named although Git ignores it
}

func watch(patterns []string) (<-chan change, error) {
	events, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, fmt.Errorf("cannot watch files: %w", err)
	}
	w := &watcher{Watcher: events, dirs: map[string]bool{}}
	for _, text := range patterns {
		fixed, rest := glob.Split(filepath.Clean(text))
		p := pattern{fixed: filepath.Clean(fixed), depth: -1}
		if rest != "" && !strings.Contains(rest, "**") {
			p.depth = strings.Count(rest, "/") + 1
		}
		if resolved, err := filepath.EvalSymlinks(p.fixed); err == nil {
			p.fixed = resolved
		}
		p.whole, p.ignored = filepath.Join(glob.Quote(p.fixed), rest), len(notIgnored([]string{p.fixed})) == 0
		if rest == "" {
			p.whole += "/**"
		}
		w.patterns = append(w.patterns, p)
	}
	for _, p := range w.patterns {
		// An editor saves a file, and a build makes a directory, by replacing it in its parent.
		if err := w.Add(filepath.Dir(p.fixed)); err != nil && (p.fixed == "" || !isDir(p.fixed)) {
			return nil, fmt.Errorf("cannot watch %s: %w", filepath.Dir(p.fixed), err)
		} else if _, err := w.addTrees([]string{p.fixed}); err != nil {
			return nil, err
		}
	}
	changes := make(chan change)
	go w.run(changes)
	return changes, nil
}

func (w *watcher) run(changes chan<- change) {
	for {
		paths, moved, overflowed := w.burst()
		for _, path := range paths {
			if !isDir(path) {
				delete(w.dirs, path)
			}
		}
		if overflowed {
			for _, p := range w.patterns {
				paths = append(paths, p.fixed)
			}
		}
		found, err := w.addTrees(paths) // files can be made in a new directory before it is watched
		if err != nil {
			changes <- change{err: err}
			return
		}
		if paths = append(w.counted(append(paths, found...), pattern.matches), moved...); len(paths) > 0 {
			changes <- change{path: paths[0]}
		} else if overflowed {
			changes <- change{path: "a great deal"}
		}
	}
}

// burst waits for changes that may count, and then for their end. The files
// of a directory that was moved away have gone with no event of their own.
func (w *watcher) burst() (paths, moved []string, overflowed bool) {
	var paused, late <-chan time.Time
	for {
		select {
		case event := <-w.Events:
			if event.Has(fsnotify.Rename) && w.dirs[event.Name] {
				moved = append(moved, event.Name)
				w.forget(event.Name)
			} else if !slices.ContainsFunc(w.patterns, func(p pattern) bool { return p.matches(event.Name) || (p.leadsInto(event.Name) && isDir(event.Name)) }) {
				continue
			}
			paths = append(paths, event.Name)
		case <-w.Errors:
			overflowed = true
		case <-paused:
			slices.Sort(paths)
			return slices.Compact(paths), moved, overflowed
		case <-late:
			return paths, moved, overflowed
		}
		if paused = time.After(quiet); late == nil {
			late = time.After(longestBurst)
		}
	}
}

// forget drops the watches in and beneath a directory, which would follow it under their old names.
func (w *watcher) forget(top string) {
	for dir := range w.dirs {
		if glob.Beneath(dir, top) {
			delete(w.dirs, dir)
			_ = w.Remove(dir) // the library may have done so
		}
	}
}

// addTrees watches the directories among paths and beneath them, a level at a time, and returns the files in them.
func (w *watcher) addTrees(paths []string) (files []string, err error) {
	for level := slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return !isDir(path) }); len(level) > 0; {
		var next []string
		for _, dir := range w.counted(level, pattern.leadsInto) {
			if w.dirs[dir] = true; len(w.dirs) > maxDirectories {
				return nil, fmt.Errorf("there are over %d directories to watch; narrow the patterns", maxDirectories)
			}
			if err := w.Add(dir); errors.Is(err, syscall.ENOSPC) {
				return nil, fmt.Errorf("cannot watch %s: narrow the patterns, or raise fs.inotify.max_user_watches", dir)
			} else if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
				return nil, fmt.Errorf("cannot watch %s: %w", dir, err)
			}
			entries, _ := os.ReadDir(dir) // it may have gone
			for _, entry := range entries {
				if path := filepath.Join(dir, entry.Name()); entry.IsDir() {
					next = append(next, path)
				} else {
					files = append(files, path)
				}
			}
		}
		level = next
	}
	return files, nil
}

// counted returns the paths that fit a pattern, less those that Git ignores and no pattern names.
func (w *watcher) counted(paths []string, fits func(pattern, string) bool) (counted []string) {
	var unsure []string
	for _, path := range paths {
		if slices.ContainsFunc(w.patterns, func(p pattern) bool { return fits(p, path) && (p.ignored || p.fixed == path) }) {
			counted = append(counted, path)
		} else if slices.ContainsFunc(w.patterns, func(p pattern) bool { return fits(p, path) }) {
			unsure = append(unsure, path)
		}
	}
	return append(counted, notIgnored(unsure)...)
}

func (p pattern) matches(path string) bool {
	return (glob.Match(p.whole, path) || p.whole == glob.Quote(path)+"/**") && (path == p.fixed || !p.isScratch(path))
}

// leadsInto reports whether a directory may hold a match.
func (p pattern) leadsInto(dir string) bool {
	return glob.Beneath(dir, p.fixed) && !p.isScratch(dir) && (p.depth < 0 || strings.Count(dir[len(p.fixed):], "/") < p.depth)
}

// isScratch reports whether path is Git's own, or a file that an editor keeps while it is open.
func (p pattern) isScratch(path string) bool {
	name := filepath.Base(path)
	return strings.Contains(strings.TrimPrefix(path, p.fixed)+"/", "/.git/") ||
		strings.HasSuffix(name, "~") || strings.HasSuffix(name, ".swp") || strings.HasPrefix(name, ".#")
}

func isDir(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.IsDir()
}

// notIgnored asks Git. Without Git or a repository, nothing is ignored.
func notIgnored(paths []string) []string {
	if len(paths) == 0 {
		return nil
	}
	git := exec.Command("git", "-c", "core.fsmonitor=false", "check-ignore", "-z", "--stdin")
	git.Stdin = strings.NewReader(strings.Join(paths, "\x00"))
	out, _ := git.Output()
	ignored := map[string]bool{}
	for path := range bytes.SplitSeq(out, []byte{0}) {
		ignored[string(path)] = true
	}
	return slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return ignored[path] })
}
