package profile

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/contain/contain/internal/wire"
)

// A repository is one working tree of Git's. Its paths are free of symbolic links.
type repository struct {
	root   string
	gitDir string // has this tree's HEAD and index
	common string // has the objects, configuration and hooks; another only for a linked worktree
}

// openRepository returns the repository whose root is dir, or nil. An earlier
// workload may have written dir's .git, so one that leads elsewhere is trusted only
// if that place points back.
func openRepository(dir string) (repo *repository, trusted bool) {
	dotGit := filepath.Join(dir, ".git")
	info, err := os.Lstat(dotGit)
	if err != nil {
		return nil, false
	}
	target := dotGit
	if text, ok := strings.CutPrefix(strings.TrimSpace(readSmall(dotGit)), "gitdir: "); ok {
		target = from(dir, text)
	}
	gitDir, err := filepath.EvalSymlinks(target)
	if err != nil || !exists(gitDir+"/HEAD") {
		return nil, false
	}
	repo = &repository{dir, gitDir, gitDir}
	if info.IsDir() || beneath(gitDir, dir) {
		return repo, true
	}
	if parent := filepath.Dir(gitDir); filepath.Base(parent) == "worktrees" && exists(gitDir+"/commondir") {
		repo.common = filepath.Dir(parent)
		return repo, linkedTree(gitDir) == dir && exists(repo.common+"/HEAD") && exists(repo.common+"/objects")
	}
	return repo, submoduleTree(gitDir) == dir
}

// linkedTree returns the working tree that a linked worktree's Git directory names.
func linkedTree(gitDir string) string {
	tree, _ := filepath.EvalSymlinks(filepath.Dir(from(gitDir, strings.TrimSpace(readSmall(gitDir+"/gitdir")))))
	return tree
}

// submoduleTree returns the working tree that a submodule's Git directory names.
func submoduleTree(gitDir string) (tree string) {
	config := gitConfig{settings: parseGitConfig(readSmall(gitDir + "/config"))}
	if path := config.get("core", "worktree"); path != "" {
		tree, _ = filepath.EvalSymlinks(from(gitDir, path))
	}
	return tree
}

// findRepository makes the workspace the repository in which dir lies, or the
// outermost of which that is a submodule.
func (f *finder) findRepository(dir string) error {
	var outer *repository
	for ; !f.tooWide(dir) && !shared(dir); dir = filepath.Dir(dir) {
		repo, trusted := openRepository(dir)
		if repo == nil && outer == nil && hasDotGit(dir) { // a workload must not gain a wider repository by spoiling its own
			f.Workspace = dir
			return nil
		}
		if repo == nil || outer != nil && !beneath(outer.gitDir, repo.gitDir+"/modules") {
			continue
		}
		if f.Workspace = dir; !trusted || f.tooWide(repo.common) {
			if !f.exposed(repo.common) {
				f.warn("%q is not opened, because it does not name %q as its working tree; --write opens it", repo.common, dir)
			}
			f.repo = nil
			return nil
		}
		if outer, f.repo = repo, cmp.Or(f.repo, repo); repo.gitDir != repo.common || beneath(repo.gitDir, dir) {
			break
		}
	}
	if outer == nil {
		return nil
	}
	if planted := outer.common + "/commondir"; exists(planted) {
		return fmt.Errorf("%s has Git take its hooks and configuration from elsewhere, and Git did not write it; remove it", planted)
	}
	if !beneath(outer.common, f.Workspace) {
		f.Write = append(f.Write, outer.common)
	}
	f.outer = outer
	return nil
}

func hasDotGit(dir string) bool {
	_, err := os.Lstat(dir + "/.git")
	return err == nil
}

// shared reports whether dir is one like /tmp, where anyone could have put a repository.
func shared(dir string) bool {
	return dir == "/tmp" || dir == "/var/tmp" || dir == "/dev/shm"
}

// configureGit protects the repository, and gives Git the harmless part of the user's configuration.
func (f *finder) configureGit() {
	f.load(&f.system, "/etc/gitconfig", true)
	if path := os.Getenv("GIT_CONFIG_GLOBAL"); path != "" {
		f.load(&f.global, path, true)
	} else {
		f.load(&f.global, f.place("XDG_CONFIG_HOME", ".config")+"/git/config", true)
		f.load(&f.global, f.inHome(".gitconfig"), true)
	}
	for _, file := range f.global.files {
		f.freeze(file) // it may lie in a repository of dotfiles, or in a path that the caller opens
	}
	// Git takes a directory with a HEAD for a repository, if .git has been spoilt.
	if head := f.Workspace + "/HEAD"; !exists(head) {
		f.freeze(head)
	}
	if f.outer != nil {
		f.protectRepository(f.outer)
	} else {
		f.freeze(f.Workspace + "/.git")
	}
	for _, dir := range f.given {
		if repo, _ := openRepository(dir); repo != nil {
			f.protectRepository(repo)
		} else if exists(dir+"/HEAD") && exists(dir+"/objects") {
			f.protectGitDir(dir, "")
		}
	}

	kept := slices.DeleteFunc(slices.Clone(f.global.settings), func(s setting) bool { return !harmless(s) })
	ownFile := func(key, name string) string {
		path := cmp.Or(f.expand(f.global.get("core", key)), f.place("XDG_CONFIG_HOME", ".config")+"/git/"+name)
		if !f.open(path) {
			path = os.DevNull // without namespaces Git would find the default, and be refused
		}
		kept = append(kept, setting{"core", "", key, path})
		return path
	}
	f.ignoreFile = ownFile("excludesfile", "ignore")
	ownFile("attributesfile", "attributes")
	// Or "git switch" to a remote's branch would fail, on writing that down in the repository's configuration.
	kept = append(kept, setting{"branch", "", "autosetupmerge", "false"})
	if path := f.keep("gitconfig", formatGitConfig(kept)); path != "" {
		f.Read, f.Env = append(f.Read, path), append(f.Env, "GIT_CONFIG_GLOBAL="+path)
		return
	}
	f.Env = append(f.Env, "GIT_CONFIG_GLOBAL="+os.DevNull)
	if f.outer != nil {
		f.load(&f.global, f.repo.common+"/config", true) // these variables would win over it
	}
	for _, key := range []string{"name", "email"} {
		if value := f.global.get("user", key); value != "" {
			f.Env = append(f.Env, "GIT_AUTHOR_"+strings.ToUpper(key)+"="+value, "GIT_COMMITTER_"+strings.ToUpper(key)+"="+value)
		}
	}
}

// harmless picks the settings that say who the user is and how files are stored.
// Others can hold a credential, or need one, as signing does.
func harmless(s setting) bool {
	switch s.section {
	case "user", "author", "committer":
		return s.name == "name" || s.name == "email"
	case "core":
		return slices.Contains([]string{"autocrlf", "eol", "safecrlf", "quotepath", "whitespace"}, s.name)
	case "init":
		return s.name == "defaultbranch"
	case "filter":
		return s.subsection == "lfs"
	case "merge", "pull", "rebase", "rerere", "safe":
		return s.subsection == ""
	}
	return false
}

// freezeIfWritable protects a path that may lie anywhere.
func (f *finder) freezeIfWritable(path string) {
	target, err := filepath.EvalSymlinks(path)
	if f.exposed(path) || err == nil && f.exposed(target) {
		f.freeze(path)
	}
}

// exposed reports whether the workload can write path, by the profile's leave or the caller's.
func (f *finder) exposed(path string) bool {
	return f.writable(path) || slices.ContainsFunc(f.given, func(dir string) bool { return beneath(path, dir) })
}

// writable reports whether path is in the repository.
func (f *finder) writable(path string) bool {
	return beneath(path, f.Workspace) || slices.ContainsFunc(f.Write, func(dir string) bool { return beneath(path, dir) })
}

func (f *finder) protectRepository(repo *repository) {
	if dotGit := repo.root + "/.git"; repo.gitDir != dotGit {
		f.protectPointer(dotGit)
	}
	f.protectGitDir(repo.common, repo.root)
}

// protectPointer protects a .git that leads to a Git directory elsewhere.
func (f *finder) protectPointer(dotGit string) {
	if info, err := os.Lstat(dotGit); err == nil && info.Mode()&os.ModeSymlink != 0 {
		f.freeze(dotGit + "/config") // which holds the link in place, and leaves the rest writable
	} else if err == nil && !info.IsDir() {
		f.freezeIfWritable(dotGit)
	}
}

// protectGitDir protects what Git runs or obeys in dir, and in the Git directories
// of its worktrees and submodules. tree is its working tree, if it has one.
func (f *finder) protectGitDir(dir, tree string) {
	if !f.exposed(dir) || slices.Contains(f.gitDirs, dir) {
		return
	}
	f.gitDirs = append(f.gitDirs, dir)
	var config gitConfig
	f.load(&config, dir+"/config", true)
	f.load(&config, dir+"/config.worktree", true)
	for _, name := range []string{"hooks", "commondir", "objects/info/alternates"} {
		f.freeze(dir + "/" + name)
	}
	if !exists(dir + "/commondir") {
		f.Watch.SetAside = append(f.Watch.SetAside, dir+"/commondir")
	}
	trees, dirs := []string{tree}, []string{dir}
	for _, entry := range f.list(dir + "/worktrees") {
		linked := dir + "/worktrees/" + entry.Name()
		f.freeze(linked + "/commondir")
		f.freeze(linked + "/gitdir")
		f.load(&config, linked+"/config.worktree", true)
		trees, dirs = append(trees, linkedTree(linked)), append(dirs, linked)
	}
	for _, file := range config.files {
		f.freeze(file)
	}
	for _, tree := range trees {
		if tree != "" && f.exposed(tree) {
			f.protectPointer(tree + "/.git")
			f.protectCommands(tree, slices.Concat(config.settings, config.dormant, f.global.settings, f.global.dormant, f.system.settings))
		}
	}
	for _, dir := range dirs {
		f.protectModules(dir+"/modules", 0)
	}
	if tree == "" {
		return
	}
	// Git would use what it finds in the places of a submodule that has not been fetched yet.
	for _, s := range parseGitConfig(readSmall(tree + "/.gitmodules")) {
		if module := dir + "/modules/" + s.subsection; s.name == "path" && !exists(module+"/config") && !exists(from(tree, s.value)+"/.git") {
			f.freezeIfWritable(module)
			f.freezeIfWritable(from(tree, s.value) + "/.git")
		}
	}
}

// list reads a directory. One that is closed is protected whole, since a workload could open it again.
func (f *finder) list(dir string) []os.DirEntry {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrPermission) {
		f.freeze(dir)
	}
	return entries
}

// protectCommands protects the hooks and programs in a working tree that settings name.
func (f *finder) protectCommands(tree string, settings []setting) {
	for _, s := range settings {
		if s.section == "core" && s.name == "hookspath" && s.value != "" {
			f.freeze(from(tree, f.expand(s.value)))
		}
		if !slices.Contains([]string{"fsmonitor", "sshcommand", "editor", "pager", "clean", "smudge", "process", "textconv", "command", "driver", "helper", "program"}, s.name) {
			continue
		}
		for word := range strings.FieldsSeq(s.value) {
			path := from(tree, f.expand(strings.Trim(word, `!"'`)))
			if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
				f.freezeIfWritable(path)
			}
		}
	}
}

// protectModules finds the submodules' Git directories in dir. Their names may hold slashes.
func (f *finder) protectModules(dir string, depth int) {
	const maxDepth = 16
	for _, entry := range f.list(dir) {
		switch path := dir + "/" + entry.Name(); {
		case !entry.IsDir():
		case exists(path + "/config"):
			f.protectGitDir(path, submoduleTree(path))
		case depth < maxDepth:
			f.protectModules(path, depth+1)
		}
	}
}

// protectNested protects a repository that the scan has found in the workspace.
func (f *finder) protectNested(dir string) {
	f.Watch.Known = append(f.Watch.Known, wire.Covered{Path: dir + "/.git"})
	if repo, _ := openRepository(dir); repo != nil {
		f.protectRepository(repo)
	} else {
		f.freeze(dir + "/.git")
	}
}
