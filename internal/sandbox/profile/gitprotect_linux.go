package profile

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/contain/contain/internal/wire"
)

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
