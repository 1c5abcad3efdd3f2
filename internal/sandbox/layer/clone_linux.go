package layer

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/contain/contain/internal/sandbox/git"
)

// anyRepository ends the protected pattern for new repositories. It lets through one that makes Git run no program.
const anyRepository = "/**/.git"

// isNewRepository reports whether a change adds a Git directory.
func (l *Layer) isNewRepository(c *Change) bool {
	dir, last := split(c.Path)
	return last == ".git" && !inRepository(dir) && isDir(c.After) && !isDir(c.Before) && isGitDir(l.upper, c.Path)
}

// markClones protects all that is not known to be harmless in the repositories that the sandbox has made.
func (c *comparison) markClones() {
	made := slices.Clone(c.Made)
	for i := range c.changes {
		change := &c.changes[i]
		if c.isNewRepository(change) {
			made = append(made, text(change.Path))
		}
		for _, dir := range made {
			if inGit, ok := strings.CutPrefix(change.Path, string(dir)+"/"); ok && change.After != nil && !change.Skipped && !c.isHarmless(change, inGit) {
				change.Protected = true
			}
		}
	}
}

func (c *comparison) isHarmless(change *Change, inGit string) bool {
	top, _, _ := strings.Cut(inGit, "/")
	switch {
	case !isFile(change.After) && !isDir(change.After), strings.HasSuffix(inGit, "alternates"):
		return false
	case inGit == "config":
		const longest = 1 << 20
		if !isFile(change.After) || change.After.Size() > longest {
			return false
		}
		_, content, err := c.Contents(*change)
		change.vetted = append([]byte{}, content...)
		return err == nil && git.Find(os.Getenv, nil, []string{c.Dir()}).AllInert(string(content))
	case top == "hooks", top == "branches":
		return inGit == top || top == "hooks" && strings.HasSuffix(inGit, ".sample")
	}
	return isStored(inGit) || isTransient(inGit) ||
		slices.Contains([]string{"HEAD", "description", "index", "info", "logs", packedRefs, "refs", "reftable", "shallow"}, top)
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
		if x.isNewRepository(&c) && !slices.Contains(x.Made, text(c.Path)) {
			x.Made = append(x.Made, text(c.Path))
		}
	}
	if len(x.Made) == known {
		return nil
	}
	return x.save()
}
