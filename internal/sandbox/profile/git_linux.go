package profile

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/sys/glob"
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
	if info.IsDir() || glob.Beneath(gitDir, dir) {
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
		if repo == nil || outer != nil && !glob.Beneath(outer.gitDir, repo.gitDir+"/modules") {
			continue
		}
		if f.Workspace = dir; !trusted || f.tooWide(repo.common) {
			if !f.exposed(repo.common) {
				f.warn("%q is not opened, because it does not name %q as its working tree; %s opens it", repo.common, dir, config.Name("Sandbox.Write"))
			}
			f.repo = nil
			return nil
		}
		if outer, f.repo = repo, cmp.Or(f.repo, repo); repo.gitDir != repo.common || glob.Beneath(repo.gitDir, dir) {
			break
		}
	}
	if outer == nil {
		return nil
	}
	if planted := outer.common + "/commondir"; exists(planted) {
		return fmt.Errorf("%s has Git take its hooks and configuration from elsewhere, and Git did not write it; remove it", planted)
	}
	if !glob.Beneath(outer.common, f.Workspace) {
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
	if path := f.location("GIT_CONFIG_GLOBAL"); path != "" {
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
	return f.writable(path) || slices.ContainsFunc(f.given, func(dir string) bool { return glob.Beneath(path, dir) })
}

// writable reports whether path is in the repository.
func (f *finder) writable(path string) bool {
	return glob.Beneath(path, f.Workspace) || slices.ContainsFunc(f.Write, func(dir string) bool { return glob.Beneath(path, dir) })
}
