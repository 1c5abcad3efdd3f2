package layer

import (
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/contain/contain/internal/sandbox/protect"
)

// Dir returns the layer's workspace.
func (l *Layer) Dir() string { return string(l.Workspace) }

// relative returns the name in the layer of an absolute path.
func (l *Layer) relative(path string) (name string, ok bool) {
	if dir := string(l.GitDir); dir != "" && beneath(path, dir) {
		return ".git" + path[len(dir):], true
	} else if dir = string(l.Workspace); beneath(path, dir) {
		return strings.TrimPrefix(path[len(dir):], "/"), true
	}
	return "", false
}

// lowerPath is the inverse of relative.
func (l *Layer) lowerPath(name string) string {
	if l.GitDir != "" && beneath(name, ".git") {
		return string(l.GitDir) + name[len(".git"):]
	}
	return join(string(l.Workspace), name)
}

func (l *Layer) upperPath(name string) string {
	if l.GitDir != "" && beneath(name, ".git") {
		return l.dir + "/" + gitLayer + "/upper" + name[len(".git"):]
	}
	return join(l.dir+"/upper", name)
}

// A selection is a set of paths, with all that is beneath them. The nil one has every path.
type selection map[string]bool

// selectPaths takes paths that are absolute, or from the workspace.
func (l *Layer) selectPaths(paths []string) (selection, error) {
	if len(paths) == 0 {
		return nil, nil
	}
	s := selection{}
	for _, given := range paths {
		absolute := filepath.Clean(given)
		if !filepath.IsAbs(given) {
			absolute = filepath.Join(string(l.Workspace), given)
		}
		name, ok := l.relative(absolute)
		if !ok || given == "" {
			return nil, fmt.Errorf("%q is not in %q, which the overlay %q covers", given, l.Workspace, l.name)
		}
		s[name] = true
	}
	return s, nil
}

// has reports whether a path is, or is beneath, a selected one.
func (s selection) has(name string) bool {
	for s != nil && !s[name] {
		if name == "" {
			return false
		}
		name, _ = split(name)
	}
	return true
}

// filter returns the selected changes, and the new directories that those need.
func (s selection) filter(changes []Change) []Change {
	if s == nil {
		return changes
	}
	needed := map[string]bool{}
	for _, c := range changes {
		if s.has(c.Path) && c.After != nil && !c.Skipped {
			for dir, _ := split(c.Path); dir != "" && !needed[dir]; dir, _ = split(dir) {
				needed[dir] = true
			}
		}
	}
	return slices.DeleteFunc(changes, func(c Change) bool {
		return !s.has(c.Path) && (!needed[c.Path] || isDir(c.Before))
	})
}

// check refuses a selection that cannot be applied, or that is likely to be a mistake.
func (s selection) check(changes []Change) error {
	used := map[string]bool{}
	for _, c := range changes {
		for name := c.Path; !used[name]; name, _ = split(name) {
			used[name] = true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s)) {
		if dir, _ := split(name); inRepository(dir) {
			return fmt.Errorf("%q is part of a repository, which is applied whole; name its .git", name)
		} else if !used[name] && name != "" {
			return fmt.Errorf("the overlay has no change to %q", name)
		}
	}
	return nil
}

// Describe says of each change whether Git ignores it, and whether tools obey it.
func (l *Layer) Describe(changes []Change) {
	var names []string
	for i, c := range changes {
		changes[i].Obeyed = c.After != nil && !c.After.IsDir() && isObeyed(c.Path)
		if name := c.Path; !inRepository(name) {
			if isDir(c.After) || c.After == nil && isDir(c.Before) {
				name += "/"
			}
			names = append(names, name)
		}
	}
	ignored := l.ignored(names)
	var tracked map[string]bool
	for i, c := range changes {
		for name := c.Path; name != "" && len(ignored) > 0; name, _ = split(name) {
			if ignored[name] {
				changes[i].Ignored = name
			}
		}
		if changes[i].Ignored == "" {
			continue
		}
		if isFile(c.Before) && tracked == nil {
			tracked = l.tracked()
		}
		if tracked[c.Path] && c.Before != nil {
			changes[i].Ignored = ""
		} else if changes[i].Ignored != c.Path && !c.Protected { // each dependency has such files, and no tool looks for them there
			changes[i].Obeyed = false
		}
	}
}

// obeyed are the names of files and directories from which tools take commands, or agents their instructions,
// beyond those that a sandbox protects.
var obeyed = strings.Fields(`
	.gitattributes .tool-versions .cursorrules AGENTS.md CLAUDE.md GEMINI.md
	.github .gitlab-ci.yml .buildkite .circleci Jenkinsfile Dockerfile compose.y*ml docker-compose.y*ml
	Makefile GNUmakefile makefile justfile Justfile Taskfile.y*ml Rakefile Gemfile CMakeLists.txt
	package.json .npmrc .yarnrc* .pnpmfile.cjs pyproject.toml setup.py conftest.py tox.ini noxfile.py
	.cargo build.rs rust-toolchain* gradlew mvnw .mvn pom.xml *.gradle *.gradle.kts`)

func isObeyed(name string) bool {
	if _, inGit, ok := strings.Cut("/"+name, "/.git/"); ok {
		dir, last := split(inGit)
		return !isRef(name) && !beneath(inGit, "logs") && (last == "config" || last == "config.worktree" || last == "commondir" ||
			path.Base(dir) == "hooks" && !strings.HasSuffix(last, ".sample"))
	}
	for dir, part := split(name); part != ""; dir, part = split(dir) {
		if part == ".git" || protect.IsObeyed(join(dir, part)) || slices.ContainsFunc(obeyed, func(pattern string) bool {
			before, after, wild := strings.Cut(pattern, "*")
			return part == pattern || wild && strings.HasPrefix(part, before) && strings.HasSuffix(part[len(before):], after)
		}) {
			return true
		}
	}
	return false
}

// shown returns a file as the sandbox sees it.
func (l *Layer) shown(name string) []byte {
	t := l.upper
	if t.peek(name) == nil {
		t = l.lower
	}
	if info := t.peek(name); isFile(info) && info.Size() < 1<<20 {
		content, _ := read(t, name, info) // Git would go on without it too
		return content
	}
	return nil
}

// ignored returns those of the paths, and of the directories above them, that Git ignores by the rules
// that the sandbox sees. The name of a directory ends in a slash, except in the result.
func (l *Layer) ignored(names []string) map[string]bool {
	if len(names) == 0 {
		return nil
	}
	files, seen := emptyRepository(), map[string]bool{}
	files[".git/info/exclude"] = l.shown(".git/info/exclude")
	var input strings.Builder
	for _, name := range names {
		if !strings.HasSuffix(name, "/") {
			input.WriteString("./" + name + "\x00")
		}
		for dir, _ := split(name); !seen[dir]; dir, _ = split(dir) {
			if seen[dir] = true; dir != "" {
				input.WriteString("./" + dir + "/\x00")
			}
			if rules := l.shown(join(dir, ".gitignore")); rules != nil {
				files[join(dir, ".gitignore")] = rules
			}
		}
	}
	var output []byte
	_ = withFiles(files, func(dir string) error { // with no Git, nothing is ignored
		output, _ = runGit(dir, nil, input.String(), "check-ignore", "--no-index", "-z", "--stdin", "--verbose")
		return nil
	})
	ignored := map[string]bool{}
	for fields := strings.Split(string(output), "\x00"); len(fields) > 4; fields = fields[4:] {
		pattern, name := fields[2], strings.TrimPrefix(fields[3], "./")
		// To Git, "dir/*" matches "dir/", though it leaves the directory itself alone.
		if !strings.HasPrefix(pattern, "!") && (!strings.HasSuffix(name, "/") || !strings.HasSuffix("/"+pattern, "/*")) {
			ignored[strings.TrimSuffix(name, "/")] = true
		}
	}
	return ignored
}

// tracked returns the files that Git tracks in the workspace. With no Git or no repository, there are none.
func (l *Layer) tracked() map[string]bool {
	output, _ := runGit(string(l.Workspace), nil, "", "ls-files", "-z")
	tracked := map[string]bool{}
	for name := range strings.SplitSeq(string(output), "\x00") {
		tracked[name] = true
	}
	return tracked
}

// Commits returns the commits that the changes to refs would bring into the workspace's repositories, the oldest first.
func (l *Layer) Commits(changes []Change) (commits []Commit, err error) {
	tips, err := l.tips(changes)
	for _, dir := range slices.Sorted(maps.Keys(tips)) {
		// A failure means that objects are missing, which Apply says.
		output, _ := l.walkHistory(dir, tips[dir], "log", "--no-show-signature", "--reverse", "--topo-order", "-z", "--format=%H%x00%S%x00%an <%ae>%x00%s")
		for fields := strings.Split(string(output), "\x00"); len(fields) > 4; fields = fields[4:] {
			commits = append(commits, Commit{ID: fields[0], GitDir: dir, Ref: tips[dir][fields[1]], Author: fields[2], Subject: fields[3]})
		}
	}
	return commits, err
}
