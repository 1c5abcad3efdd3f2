package sandbox_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/contain/contain/internal/test/testbed"
)

func TestOverlayHoldsGitsSettings(t *testing.T) {
	needProgram(t, "git")
	const state = "git config --local --get-regexp '^(remote|branch|alias|pull)' | sort"
	const harmless = "branch.new.merge refs/heads/topic\nbranch.new.remote hub\npull.ff only\nremote.hub.fetch +refs/heads/*:refs/remotes/hub/*\nremote.hub.url hub.git\n"
	for _, live := range []bool{true, false} {
		t.Run(fmt.Sprintf("live %t", live), func(t *testing.T) {
			p := newProject(t, caller{}, committed+"git init -q --bare hub.git")
			inside := func(script string, _ ...string) string { return p.confined(layered+" "+dev, script, 0) }
			if live {
				inside = p.session(dev)
			}
			inside("git remote add hub hub.git; git push -q hub main:topic; git config alias.x '!true'; git config pull.ff false")
			inside("git switch -q topic; git branch -m new")
			wantText(t, p.bare(state), "")
			p.bare("git config pull.ff only")
			wantText(t, inside(state), "alias.x !true\n"+harmless)
			p.contain("diff try", 0, "M .git/config", "remote.hub.url")
			p.bare("touch .git/config.lock")
			p.contain("apply try", 125, "finish with: contain apply try")
			p.bare("rm .git/config.lock")
			p.contain("apply try", 0)
			wantText(t, p.bare(state), harmless)
			p.bare("cat .git/config.untrusted", "x = !true", "ff = false")
		})
	}
	t.Run("some paths, and discard", func(t *testing.T) {
		p := newProject(t, caller{}, committed)
		p.confined(layered, "git config pull.ff only; echo >>f", 0)
		p.contain("apply try f", 0)
		wantText(t, p.bare(state), "")
		p.contain("apply try .git", 0)
		p.confined(layered, "git config pull.rebase true", 0)
		p.contain("discard try", 0)
		wantText(t, p.bare(state)+p.confined(layered, state, 0), "pull.ff only\npull.ff only\n")
	})
}

func TestOverlayHoldsAnotherUsersSettings(t *testing.T) {
	needProgram(t, "git")
	if os.Geteuid() != 0 {
		testbed.SkipFor(t, testbed.Native, "needs root")
	}
	p := newProject(t, caller{root: true}, "chmod a+rx .. ../..; git init -q; chown -R nobody: .")
	p.confined(layered+" --user nobody", "git config pull.ff only", 0)
	p.confined(layered+" --user nobody", "git config pull.rebase true; git config pull.ff", 0, "only")
	p.contain("apply try", 0)
	p.bare("cat .git/config; stat -c %U .git/config", "ff = only", "rebase = true", "nobody")
}

func TestOverlayAppliesWorktreesAndSubmodules(t *testing.T) {
	needProgram(t, "git")
	p := newProject(t, caller{}, committed+`git config --global protocol.file.allow always; git clone -q --bare . lib.git; echo /lib.git >>.git/info/exclude
		git submodule -q add "file://$PWD/lib.git" sub; git commit -qm sub; git submodule -q deinit sub; rm -rf .git/modules`)
	inside := p.session(dev)
	inside("git submodule -q update --init; git worktree add -q tree; git -C tree commit -q --allow-empty -m inside")
	for _, spoil := range []string{
		"echo ../../../lib.git >.git/worktrees/tree/commondir",
		"git config -f .git/worktrees/tree/config.worktree core.fsmonitor true",
		"echo gitdir: ../d >tree/.git",
		"git -C sub config core.worktree /tmp",
		"touch .git/modules/sub/hooks/post-checkout",
	} {
		inside("tar cf /tmp/good tree/.git .git/worktrees .git/modules; " + spoil)
		p.contain("apply try", 125, "(protected)")
		inside("rm -r .git/worktrees .git/modules; tar xf /tmp/good")
	}
	p.contain("apply try .git", 0)
	inside("mv sub away; ln -s /tmp sub")
	p.contain("apply try", 125, `"sub" (protected)`)
	inside("rm sub; mv away sub")
	p.contain("apply try", 0)
	wantText(t, p.bare("git -C tree log -1 --format=%s; git -C sub log --format=%s; git config submodule.sub.active; git status -s"), "inside\nfirst\ntrue\n?? tree/\n")
	inside("git -C tree commit -q --allow-empty -m later")
	p.contain("apply try", 0)
}

func TestOverlayAppliesNothingThatGitWouldRun(t *testing.T) {
	needProgram(t, "git")
	for name, script := range map[string]string{
		"a bare repository":        "git init -q --bare b; git -C b config core.fsmonitor true",
		"one in a clone":           "git init -q c; git init -q --bare c/.git/info/b; touch c/.git/info/b/hooks/update",
		"one in an old directory":  "mkdir d/objects d/refs; cp .git/HEAD d",
		"one made of links":        "mkdir b; ln -s ../.git/objects ../.git/refs b; cp .git/HEAD b",
		"a link for a submodule":   "mkdir .git/modules; ln -s ../../d .git/modules/sub",
		"a dependency's hook":      "touch node_modules/a/.git/hooks/pre-commit",
		"a dependency's settings":  "git -C node_modules/a config core.fsmonitor true",
		"a dependency's commondir": "echo ../../../d >node_modules/a/.git/commondir",
	} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t, caller{}, committed+"git init -q node_modules/a")
			p.confined(layered, script, 0)
			p.contain("apply try", 125, "(protected)")
		})
	}
}

// No apply stands between the sandbox and a repository that the overlay does not cover.
func TestOverlayLeavesAnotherRepositoryToTheGuard(t *testing.T) {
	needProgram(t, "git")
	p := newProject(t, caller{}, "git init -q ../other")
	p.confined(layered+" --write ../other", "cd ../other; git config pull.ff only; echo ../x >.git/commondir", 0, "commondir")
	p.bare("test ! -e ../other/.git/commondir; git -C ../other config pull.ff", "only")
}
