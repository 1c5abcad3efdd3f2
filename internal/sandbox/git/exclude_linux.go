package git

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/contain/contain/internal/sys/glob"
)

// Git would try to add a hidden file, and fail on it. So Git in the sandbox is told to ignore each.

// maxUnmade bounds the directories that get rules, at one time, for a repository that may be made there.
const maxUnmade = 64

// rule returns the line that excludes a file of the working tree at root.
func rule(root, file string) string {
	return strings.NewReplacer(" ", `\ `, "\n", "?").Replace(glob.Quote(strings.TrimPrefix(file, root))) + "\n"
}

// Exclude is [State.Exclude] before the workload starts.
func (s *Survey) Exclude(root string, hidden []string) {
	if s.NoMounts {
		return
	}
	s.plan.State.LacksRules = len(s.plan.Needed) > 0
	s.err = cmp.Or(s.err, s.plan.State.exclude(root, hidden, func(path string) { s.private(path, nil, true) }))
}

// Exclude has Git ignore hidden files of the working tree at root. If it returns a copy, that must be shown from now on.
func (s *State) Exclude(root string, hidden []string) (added []Private, err error) {
	if !s.surveyed(root) { // a mount would keep the workload from removing it
		return nil, nil
	}
	known := len(s.Private)
	err = s.exclude(root, hidden, func(path string) {
		// It gets no directory of its own, for which the workload could put a link.
		s.Private = append(s.Private, Private{Path: path, Copy: s.Inside + "/exclude-" + digest(path), ReadOnly: true})
	})
	return s.Private[known:], err
}

// surveyed reports whether dir is the working tree of a repository that the sandbox has not made.
func (s *State) surveyed(dir string) bool {
	repo := Open(dir)
	return repo != nil && slices.Contains(s.GitDirs, repo.Common)
}

// exclude adds rules to the copy of a repository's info/exclude. If there is none, makePrivate must add one.
func (s *State) exclude(root string, hidden []string, makePrivate func(path string)) error {
	repo := Open(root)
	ignored, err := s.Tool.Ignored(root, hidden)
	if repo == nil || err != nil {
		return nil //nolint:nilerr // Git cannot work there anyway
	}
	rules := ""
	for _, file := range hidden {
		if !ignored[file] || s.LacksRules {
			rules += rule(root, file)
		}
	}
	path := repo.Common + "/info/exclude"
	if rules == "" || !within(s.Writable, path) {
		return nil
	}
	if !exists(path) && !within(s.Layered, path) { // a mount needs a place
		_ = os.Mkdir(filepath.Dir(path), 0o777)
		if follow("/", filepath.Dir(path)) == filepath.Dir(path) {
			_ = writeFile(path, "")
		}
	}
	text, err := readFile(path)
	if err != nil || follow("/", path) != path {
		return nil //nolint:nilerr // nothing can be mounted there
	}
	if !slices.ContainsFunc(s.Private, func(p Private) bool { return p.Path == path }) { // worktrees share the file
		makePrivate(path)
		rules = text + "\n" + rules
	}
	for _, p := range s.Private {
		if p.Path == path {
			return s.appendTo(strings.TrimPrefix(p.Copy, s.Inside+"/"), rules)
		}
	}
	return nil
}

// appendTo adds to one of the copies.
func (s *State) appendTo(name, text string) error {
	path := s.Dir + "/open/" + name
	earlier, _ := readFile(path)
	return writeFile(path, earlier+text)
}

// ExcludeAhead is [State.ExcludeAhead] before the workload starts.
func (s *Survey) ExcludeAhead(hidden []string) {
	if !s.NoMounts {
		s.err = cmp.Or(s.err, s.plan.State.ExcludeAhead(hidden))
	}
}

// ExcludeAhead has Git ignore hidden files in any repository that the sandbox makes above them.
// Such a one gets its own copy of the user's file of ignored names.
func (s *State) ExcludeAhead(hidden []string) error {
	rules := map[string]string{}
	for _, file := range hidden {
		for dir := filepath.Dir(file); dir != "/" && s.Tool.Path != "" && within(s.Writable, dir); dir = filepath.Dir(dir) {
			rules[dir] += rule(dir, file)
		}
	}
	dirs := slices.DeleteFunc(slices.Sorted(maps.Keys(rules)), s.surveyed)
	slices.SortStableFunc(dirs, func(a, b string) int { return strings.Count(a, "/") - strings.Count(b, "/") })
	var includes []setting
	var err error
	for _, dir := range dirs[:min(len(dirs), maxUnmade)] {
		name := "ignore-" + digest(dir)
		if !exists(s.Dir + "/open/" + name) {
			own, _ := readFile(s.Ignores)
			rules[dir] = own + "\n" + rules[dir]
			includes = append(includes, setting{key{"includeif", "gitdir:" + glob.Quote(dir) + "/.git", "path"}, s.Inside + "/use-" + name})
			err = cmp.Or(err, s.appendTo("use-"+name, format([]setting{{key{"core", "", "excludesfile"}, s.Inside + "/" + name}})))
		}
		err = cmp.Or(err, s.appendTo(name, rules[dir]))
	}
	if err != nil || len(includes) == 0 {
		return err
	}
	return s.appendTo("global", format(includes))
}
