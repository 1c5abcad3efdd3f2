package git

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	suffix   = ".untrusted" // ends the name of what is set aside
	todoFile = "/rebase-merge/git-rebase-todo"
)

// Disarm sets aside what would make Git outside run a program, in a repository that was made
// in the sandbox. dir is its working tree or, if it is bare, itself. The repository stays usable.
func (s *State) Disarm(dir string) []Finding {
	d := disarmer{State: s}
	d.tree(dir)
	if IsBare(dir) {
		d.gitDir(dir)
	}
	return d.found
}

type disarmer struct {
	*State
	seen  map[string]bool
	found []Finding
}

func (d *disarmer) fail(path string, err error) {
	d.found = append(d.found, Finding{Path: path, What: "could not be checked: " + err.Error()})
}

// untrusted reports whether path exists, and the workload could have written it.
func (d *disarmer) untrusted(path string) bool {
	return exists(path) && !slices.Contains(d.Trusted, path)
}

// tree disarms what the .git in dir leads to.
func (d *disarmer) tree(dir string) {
	if !exists(dir + "/.git") {
		return
	}
	d.open(dir + "/.git")
	// A pointer to nowhere could come to life later, and one to another project would run that project's hooks on these files.
	if target := gitDirOf(dir); target != "" && within(d.Writable, target) && isDir(target) {
		d.gitDir(target)
	} else {
		d.setAside(dir+"/.git", "a pointer to a repository elsewhere")
	}
}

func isDir(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.IsDir()
}

// open undoes the closing of a directory, which would keep its files from being read or renamed.
func (d *disarmer) open(dir string) {
	if info, err := os.Lstat(dir); err == nil && info.IsDir() && info.Mode().Perm()&0o700 != 0o700 {
		if err := os.Chmod(dir, info.Mode()|0o700); err != nil {
			d.fail(dir, err)
		}
	}
}

// list reads a directory of Git's. A link in its place is set aside.
func (d *disarmer) list(dir string) []os.DirEntry {
	if !d.untrusted(dir) {
		return nil
	} else if !isDir(dir) {
		d.setAside(dir, "a link in a Git directory")
		return nil
	}
	d.open(dir)
	entries, err := os.ReadDir(dir)
	if err != nil {
		d.fail(dir, err)
	}
	for _, entry := range entries {
		if entry.IsDir() {
			d.open(dir + "/" + entry.Name())
		}
	}
	return slices.DeleteFunc(entries, func(e os.DirEntry) bool { return !e.IsDir() && strings.HasSuffix(e.Name(), suffix) })
}

func (d *disarmer) gitDir(dir string) {
	if d.seen[dir] || !exists(dir) {
		return
	} else if !isDir(dir) {
		if !slices.Contains(d.GitDirs, dir) {
			d.setAside(dir, "a link in a Git directory")
		}
		return
	}
	if d.seen == nil {
		d.seen = map[string]bool{}
	}
	d.seen[dir] = true
	d.open(dir)
	if path := dir + "/commondir"; d.untrusted(path) {
		if common := filepath.Dir(filepath.Dir(dir)); dir == common+"/worktrees/"+filepath.Base(dir) && readLine(path) == "../.." && within(d.Writable, common) {
			d.gitDir(common)
		} else {
			d.setAside(path, "a pointer to other hooks and settings")
		}
	}
	d.config(dir + "/config")
	d.config(dir + "/config.worktree")
	for _, hook := range d.list(dir + "/hooks") {
		if !strings.HasSuffix(hook.Name(), ".sample") && !hook.IsDir() {
			d.setAside(dir+"/hooks/"+hook.Name(), "a hook")
		}
	}
	d.rebase(dir)
	d.borrowed(dir + "/objects")
	for _, entry := range d.list(dir + "/worktrees") {
		d.gitDir(dir + "/worktrees/" + entry.Name())
	}
	modules(dir+"/modules", d.list, d.gitDir, 0)
}

var treeKey = key{"core", "", "worktree"}

// harmless reports whether a setting may stay in the configuration at path.
func (d *disarmer) harmless(path string, s setting) bool {
	if s.key != treeKey {
		return inert(s)
	}
	// A submodule has this. Any other tree could be overwritten by a checkout.
	tree := from(filepath.Dir(path), s.value)
	return strings.Contains(path, "/modules/") && d.staysInside(path, s.value) && (!exists(tree) || gitDirOf(tree) == filepath.Dir(path))
}

// staysInside reports whether a core.worktree in the configuration at path names a place in the sandbox, by way of no link.
func (s *State) staysInside(path, value string) bool {
	tree := from(filepath.Dir(path), value)
	if value != filepath.Clean(value) || !within(s.Writable, tree) || within(s.GitDirs, tree) || strings.Contains(tree+"/", "/.git/") {
		return false
	}
	for !exists(tree) { // as after git rm
		tree = filepath.Dir(tree)
	}
	return follow("/", tree) == tree
}

// AllInert reports whether a configuration has only settings that are known to run no program.
func (t Tool) AllInert(text string) bool {
	return t.InertBut(text, func(string) bool { return false })
}

// InertBut is [Tool.AllInert], but lets the caller judge each value of core.worktree.
func (t Tool) InertBut(text string, harmless func(tree string) bool) bool {
	settings, err := t.parse(text)
	return err == nil && !slices.ContainsFunc(settings, func(s setting) bool { return !inert(s) && (s.key != treeKey || !harmless(s.value)) })
}

// config leaves only the harmless settings in a file that the sandbox wrote.
func (d *disarmer) config(path string) {
	if !d.untrusted(path) {
		return
	}
	source := path
	// cp -a makes such a link of a repository's private configuration.
	link, _ := os.Readlink(path)
	if i := slices.IndexFunc(d.Private, func(p Private) bool { return p.Copy == link && !p.IsDir }); i >= 0 {
		source = d.Dir + "/open/" + filepath.Base(filepath.Dir(link)) + "/config"
	}
	text, err := readFile(source)
	settings, parseErr := d.Tool.parse(text)
	if err != nil || parseErr != nil {
		d.setAside(path, "settings that could not be read")
		return
	}
	kept := slices.DeleteFunc(slices.Clone(settings), func(s setting) bool { return !d.harmless(path, s) })
	if len(kept) == len(settings) && source == path {
		return
	}
	d.withhold(path, compare(nil, slices.DeleteFunc(settings, func(s setting) bool { return d.harmless(path, s) })))
	if writeFile(path, format(kept)) != nil {
		d.setAside(path, "settings that run programs")
	}
}

func runsCommand(line string) bool {
	fields := strings.Fields(line)
	return len(fields) > 0 && oneOf(fields[0], "exec x")
}

// rebase takes the commands out of a rebase or cherry-pick that is waiting to be continued.
func (d *disarmer) rebase(dir string) {
	d.list(dir + "/rebase-merge")
	d.list(dir + "/sequencer")
	const strategies = "ort recursive resolve octopus ours subtree" // any other is the name of a program
	if path := dir + "/rebase-merge/strategy"; exists(path) && !oneOf(readLine(path), strategies) {
		d.setAside(path, "a merge strategy")
	}
	if path := dir + "/sequencer/opts"; exists(path) {
		text, err := readFile(path)
		settings, parseErr := d.Tool.parse(text)
		if err != nil || parseErr != nil || slices.ContainsFunc(settings, func(s setting) bool {
			return s.section != "options" || s.name == "strategy" && !oneOf(s.value, strategies)
		}) {
			d.setAside(path, "a merge strategy")
		}
	}
	path := dir + todoFile
	todo, err := readFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return
	}
	var safe strings.Builder
	for line := range strings.Lines(todo) {
		if !runsCommand(line) || slices.Contains(d.Steps, digest(strings.TrimSpace(line))) {
			safe.WriteString(line)
		}
	}
	if err != nil || safe.Len() < len(todo) {
		d.setAside(path, "the commands of a pending rebase")
		if err := writeFile(path, safe.String()); err != nil {
			d.fail(path, err)
		}
	}
}

// borrowed sets aside a list of borrowed objects that would open another project to the next sandbox.
func (d *disarmer) borrowed(objects string) {
	if path := objects + "/info/alternates"; d.untrusted(path) && slices.ContainsFunc(alternates(objects), func(dir string) bool {
		return !within(d.Writable, follow("/", dir)) && !slices.Contains(d.Borrowed, follow("/", dir))
	}) {
		d.setAside(path, "a pointer to another repository's objects")
	}
}

// setAside renames path. It replaces nothing.
func (d *disarmer) setAside(path, what string) {
	if dir := filepath.Dir(path); !within(d.Writable, follow("/", dir)) {
		d.fail(path, errors.New("a link leads out of the sandbox"))
		return
	}
	d.open(filepath.Dir(path))
	kept := unusedName(path)
	if err := os.Rename(path, kept); err != nil {
		d.fail(path, err)
		return
	}
	d.found = append(d.found, Finding{path, what, kept, "mv " + quote(kept) + " " + quote(path)})
}

func unusedName(path string) string {
	name := path + suffix
	for n := 2; exists(name); n++ {
		name = path + "." + strconv.Itoa(n) + suffix
	}
	return name
}

// keep writes text to a new file beside path, unless the first such file has it already.
func keep(path, text string) (string, error) {
	if old, err := readFile(path + suffix); err == nil && old == text {
		return path + suffix, nil
	}
	file, err := os.OpenFile(unusedName(path), os.O_WRONLY|os.O_CREATE|os.O_EXCL|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return "", err
	}
	_, err = file.WriteString(text)
	return file.Name(), cmp.Or(err, file.Close())
}

// quote returns word as a shell must be given it.
func quote(word string) string {
	if word != "" && strings.Trim(strings.ToLower(word), "abcdefghijklmnopqrstuvwxyz0123456789/._-") == "" {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
