package git

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/contain/contain/internal/sys/glob"
)

// A Repository is one working tree of Git's. Its paths are free of symbolic links.
type Repository struct {
	Root   string
	GitDir string // has this tree's HEAD and index
	Common string // has the objects, configuration and hooks; another only for a linked worktree
}

// Open returns the repository whose root is dir, or nil.
func Open(dir string) *Repository {
	gitDir := gitDirOf(dir)
	if gitDir == "" || !exists(gitDir+"/HEAD") {
		return nil
	}
	if parent := filepath.Dir(gitDir); filepath.Base(parent) == "worktrees" && exists(gitDir+"/commondir") {
		return &Repository{dir, gitDir, filepath.Dir(parent)}
	}
	return &Repository{dir, gitDir, gitDir}
}

// gitDirOf returns where dir's .git leads, or "".
func gitDirOf(dir string) string {
	target := follow(dir, ".git")
	if text, ok := strings.CutPrefix(readLine(target), "gitdir: "); ok {
		return follow(dir, text)
	}
	return target
}

// IsBare reports whether Git would take dir itself for a Git directory.
func IsBare(dir string) bool {
	return exists(dir+"/HEAD") && (exists(dir+"/commondir") || exists(dir+"/objects") && exists(dir+"/refs"))
}

// pointsBack reports whether repo's Git directory belongs to its tree. An
// earlier workload may have written a .git that leads to another project.
func (t Tool) pointsBack(repo *Repository) bool {
	switch {
	case glob.Beneath(repo.Common, repo.Root):
		return true
	case repo.GitDir != repo.Common:
		return linkedTree(repo.GitDir) == repo.Root && exists(repo.Common+"/HEAD") && exists(repo.Common+"/objects")
	}
	text, _ := readFile(repo.GitDir + "/config")
	more, _ := readFile(repo.GitDir + "/config.worktree")
	settings, _ := t.parse(text + "\n" + more)
	return submoduleTree(repo.GitDir, settings) == repo.Root
}

// linkedTree returns the working tree that a linked worktree's Git directory names.
func linkedTree(gitDir string) string {
	return follow(gitDir, filepath.Dir(readLine(gitDir+"/gitdir")))
}

// submoduleTree returns the working tree that a submodule's settings name.
func submoduleTree(gitDir string, settings []setting) string {
	if path := get(settings, "core", "worktree"); path != "" {
		return follow(gitDir, path)
	}
	return ""
}

// A Project is the repository around a directory.
type Project struct {
	Workspace string // its root, or that of the outermost repository of which it is a submodule
	Common    string // that repository's common directory; empty if there is none
	Foreign   string // a Git directory that the workspace's .git leads to, and that is not the workspace's
}

// Enclosing finds the project in which dir lies. Its workspace is dir if there is
// none. No directory for which tooWide is true is taken for one, nor any above it.
func Enclosing(t Tool, dir string, tooWide func(string) bool) (Project, error) {
	p := Project{Workspace: dir}
	var outer *Repository
	for ; !tooWide(dir) && !oneOf(dir, "/ /tmp /var/tmp /dev/shm"); dir = filepath.Dir(dir) { // anyone could have put a repository in those
		repo := Open(dir)
		if repo == nil && outer == nil && exists(dir+"/.git") { // a workload must not gain a wider repository by spoiling its own
			return Project{Workspace: dir}, nil
		}
		if repo == nil || outer != nil && !glob.Beneath(outer.GitDir, repo.GitDir+"/modules") {
			continue
		}
		if !t.pointsBack(repo) || tooWide(repo.Common) {
			return Project{Workspace: dir, Foreign: repo.Common}, nil
		}
		if outer, p = repo, (Project{Workspace: dir, Common: repo.Common}); repo.GitDir != repo.Common || glob.Beneath(repo.GitDir, dir) {
			break
		}
	}
	if _, err := os.Stat(p.Common + "/commondir"); outer != nil && err == nil {
		return p, fmt.Errorf("%s/commondir has Git take its hooks and configuration from elsewhere, and Git did not write it; remove it", p.Common)
	}
	return p, nil
}
