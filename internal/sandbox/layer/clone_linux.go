package layer

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/contain/contain/internal/sandbox/git"
)

// Nothing disarms a repository after Apply, so nothing may come through that would make Git run a program.
// In a Git directory that the sandbox has made (a clone's, a submodule's, a worktree's or a bare one), all must
// be known to be harmless. In any other, what Git obeys must be.

// obeyedByGit has the entries of a Git directory that can name a program, or lead to one that does.
var obeyedByGit = []string{"commondir", "config", "config.worktree", "hooks", "rebase-merge", "sequencer"}

// isNewRepository reports whether a change adds a Git directory.
func (l *Layer) isNewRepository(c *Change) bool {
	return isDir(c.After) && !isDir(c.Before) && isGitDir(l.upper, c.Path)
}

// markRepositories protects what is not harmless. It returns the paths that it has found to be so.
func (c *comparison) markRepositories() (harmless map[string]bool) {
	harmless, c.made = map[string]bool{}, map[string]bool{}
	for _, dir := range c.Made {
		c.made[string(dir)] = true
	}
	for i := range c.changes {
		if change := &c.changes[i]; c.isNewRepository(change) {
			c.made[change.Path], change.made = true, change.Path
		}
	}
	for i := range c.changes {
		change := &c.changes[i]
		if change.After == nil || change.Skipped {
			continue
		}
		dir, last := split(change.Path)
		gitDir := dir
		for gitDir != "" && !c.made[gitDir] && path.Base(gitDir) != ".git" && (change.inGit == "" || gitDir != change.gitDir()) {
			gitDir, _ = split(gitDir)
		}
		inGit := strings.TrimPrefix(change.Path[len(gitDir):], "/")
		top, _, _ := strings.Cut(inGit, "/")
		switch {
		case change.After.Mode().Type() == fs.ModeSymlink && c.leadsAstray(change.Path), c.completesBare(change):
			change.Protected = true
		case last == ".git" && isFile(change.After):
			harmless[change.Path] = c.isHarmlessPointer(change)
			change.Protected = !harmless[change.Path]
		case change.made != "" && (gitDir == "" || top == "modules" || top == "worktrees"):
			harmless[change.Path] = true
		case c.made[gitDir]:
			harmless[change.Path] = last != ".git" && c.isHarmless(change, gitDir, inGit)
			change.Protected = !harmless[change.Path]
		case gitDir == "" && change.inGit == "":
		case slices.Contains(obeyedByGit, top), inGit == "objects/info/alternates", top == "modules", top == "worktrees":
			change.Protected = (!isDir(change.Before) || !isDir(change.After)) && !c.isHarmless(change, gitDir, inGit)
		}
	}
	return harmless
}

// leadsAstray reports whether a link would take the place of something that was found harmless, or of a directory above it.
func (c *comparison) leadsAstray(link string) bool {
	return slices.ContainsFunc(c.Made, func(name text) bool { return beneath(string(name), link) })
}

// completesBare reports whether a change would have Git take a directory for its own, though what is in there has not been vetted.
func (c *comparison) completesBare(change *Change) bool {
	dir, last := split(change.Path)
	if change.Before != nil || last != "HEAD" && last != "objects" && last != "refs" && last != "commondir" || c.made[dir] {
		return false
	}
	has := func(last string) bool {
		info := c.upper.peek(join(dir, last))
		return info != nil && !isWhiteout(info) || c.lower.peek(join(dir, last)) != nil
	}
	return has("HEAD") && (has("commondir") || has("objects") && has("refs")) && !isGitDir(c.lower, dir)
}

// vet returns the content of a small file, which is then the only one that may be applied.
func (c *comparison) vet(change *Change) (content string, ok bool) {
	const longest = 1 << 20
	if !isFile(change.After) || change.After.Size() > longest {
		return "", false
	}
	_, after, err := c.Contents(*change)
	change.vetted = append([]byte{}, after...)
	return string(after), err == nil
}

// resolve returns the name in the layer to which a path leads from dir, by way of no link.
func (c *comparison) resolve(dir, to string) (name string, ok bool) {
	if to != path.Clean(to) {
		return "", false
	} else if !path.IsAbs(to) {
		to = path.Join(c.lowerPath(dir), to)
	}
	name, ok = c.relative(to)
	for at := name; ok && at != ""; at, _ = split(at) {
		before, after := c.lower.peek(at), c.upper.peek(at)
		ok = (before == nil || before.IsDir()) && (after == nil || after.IsDir())
	}
	return name, ok && name != ""
}

// isHarmlessPointer reports whether a file named .git leads to a Git directory that is under scrutiny.
func (c *comparison) isHarmlessPointer(change *Change) bool {
	content, ok := c.vet(change)
	to, isPointer := strings.CutPrefix(strings.TrimRight(content, "\r\n"), "gitdir: ")
	dir, _ := split(change.Path)
	if !ok || !isPointer || dir == "" || inRepository(dir) || strings.ContainsRune(to, 0) {
		return false
	}
	gitDir, ok := c.resolve(dir, to)
	return ok && inRepository(gitDir) && (c.made[gitDir] || isGitDir(c.lower, gitDir))
}

func (c *comparison) isHarmless(change *Change, gitDir, inGit string) bool {
	top, _, _ := strings.Cut(inGit, "/")
	switch {
	case !isFile(change.After) && !isDir(change.After), strings.HasSuffix(inGit, "alternates"):
		return false
	case inGit == "config", inGit == "config.worktree":
		content, ok := c.vet(change)
		return ok && git.Find(os.Getenv, nil, []string{c.Dir()}).InertBut(content, func(tree string) bool {
			// A submodule has this. Any other tree could be overwritten by a checkout.
			name, ok := c.resolve(gitDir, tree)
			if !ok || change.made != "" || !strings.Contains(gitDir, ".git/modules/") || inRepository(name) || !isFile(c.upper.peek(join(name, ".git"))) {
				return false
			}
			change.made = join(name, ".git")
			return true
		})
	case inGit == "commondir":
		content, ok := c.vet(change)
		parent, _ := split(gitDir)
		common, last := split(parent)
		return ok && content == "../..\n" && last == "worktrees" && (c.made[common] || isGitDir(c.lower, common))
	case top == "modules", top == "worktrees": // the way to other Git directories
		return isDir(change.After)
	case top == "hooks", top == "branches":
		return inGit == top || top == "hooks" && strings.HasSuffix(inGit, ".sample")
	}
	return isStored(inGit) || isTransient(inGit) ||
		slices.Contains([]string{"HEAD", "description", "gitdir", "index", "info", "locked", "logs", packedRefs, "refs", "reftable", "shallow"}, top)
}

// checkVetted makes sure that a staged file is the one that was found harmless.
func (x *transaction) checkVetted(c *Change, staged string) error {
	if c.vetted == nil {
		return nil
	}
	content, err := read(x.scratch, staged, x.scratch.peek(staged))
	if err == nil && !bytes.Equal(content, c.vetted) {
		err = fmt.Errorf("the sandbox is changing %q; try again", c.Path)
	}
	return err
}

// noteClones keeps the new repositories under scrutiny, for as long as the layer lasts.
func (x *transaction) noteClones(changes []Change) error {
	known := len(x.Made)
	for _, c := range changes {
		if c.made != "" && !slices.Contains(x.Made, text(c.made)) {
			x.Made = append(x.Made, text(c.made))
		}
	}
	if len(x.Made) == known {
		return nil
	}
	return x.save()
}
