package sandbox_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/contain/contain/internal/test/testbed"
)

// committed is a repository with the files f and g, of nine lines each, and d/h.
const committed = "git init -q -b main; mkdir d; seq 9 | tee f g >d/h; git add -A; git commit -qm first; "

// session starts a job in the overlay, and returns a function that runs a script in it.
func (p *project) session(flags string) func(script string, texts ...string) string {
	p.t.Helper()
	p.contain("start --empty --name session "+layered+" "+flags, 0)
	p.t.Cleanup(func() { p.contain("stop session", 0) })
	return func(script string, texts ...string) string {
		p.t.Helper()
		return expect(p.t, p.in(p.command(p.dir, testbed.Contain(p.t), "exec", "session", "--", "sh", "-ec", script)), 0, texts...)
	}
}

func wantText(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestOverlayMergesEdits(t *testing.T) {
	needProgram(t, "git")
	const merged = "in\n2\n3\n4\n5\n6\n7\n8\nout\n"
	for name, before := range map[string]string{"no Git": "seq 9 >f", "committed": committed, "not committed": committed + "echo x >f; git add f; seq 9 >f"} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t, caller{}, before)
			p.confined(layered, "sed -i s/1/in/ f", 0)
			p.bare("sed -i s/9/out/ f; chmod +x f")
			p.confined(layered, "true", 0)
			p.contain("diff try", 0, "M f (merges with edits outside)\n")
			if patch := p.contain("diff -p try", 0, "-1\n+in\n"); strings.Contains(patch, "-out") {
				t.Errorf("the patch undoes the edit:\n%s", patch)
			}
			p.bare(`! $CONTAIN apply try 3>>f`) // a rollback must not forget that it was edited
			p.contain("apply try", 0, `"f": merged`)
			wantText(t, p.bare("test -x f; cat f"), merged)
		})
	}
	const settled = "touch -d '+1 minute' .git/index" // so that none of its entries is in doubt
	// One long command, as an agent's own program is: only the start of the run knows the original.
	for name, before := range map[string]string{"from Git": settled, "from a copy": "touch f", "index version 4": "git update-index --index-version 4; " + settled} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t, caller{}, committed+before+`; echo 'sed -i s/1/in/ f; echo ready; exec sleep 100' >../edit`)
			p.contain("start --name long --ready-log ready --read ../edit "+layered+" sh ../edit", 0)
			defer p.contain("stop long", 0)
			p.bare("sed -i s/9/out/ f; git commit -qam outside")
			p.contain("apply try", 0)
			wantText(t, p.bare("cat f"), merged)
		})
	}
	t.Run("a true conflict", func(t *testing.T) {
		p := newProject(t, caller{}, committed)
		p.confined(layered, "sed -i s/5/in/ f; sed -i s/1/in/ g", 0)
		p.bare(`sed -i 's/5/out\x1b/' f; sed -i s/9/out/ g`)
		before := p.bare(snapshot)
		p.contain("apply try", 125, "<<<<<<< outside, line 5\nout\\x1b\n=======\nin\n>>>>>>> overlay\n", `"f" (also changed outside)`)
		p.contain("diff -p try", 0, "# M f (also changed outside)\n#   <<<<<<< outside")
		wantText(t, p.bare(snapshot), before)
		p.contain("apply try g", 0)
		wantText(t, p.bare("cat g"), merged)
	})
}

func TestOverlayMergesRepositories(t *testing.T) {
	needProgram(t, "git")
	const (
		remote   = "git clone -q . ../remote; git remote add origin ../remote; git fetch -q; git -C ../remote commit -q --allow-empty -m theirs; "
		onMain   = "echo in >>f; git commit -qam inside"
		onBranch = "git switch -qc topic/one; " + onMain
		gc       = "git gc -q --prune=now"
		state    = "git fsck --no-dangling; git branch --show-current; git status -s; git for-each-ref --format='%(refname:short) %(subject)'"
	)
	for name, c := range map[string]struct{ before, inside, outside, want string }{
		"different branches":   {"", onBranch, "echo out >>g; git commit -qam outside", "main\n M f\nmain outside\ntopic/one inside\n"},
		"both on new branches": {"", onBranch, "git switch -qc other; echo out >>g; git commit -qam outside", "other\n M f\nmain first\nother outside\ntopic/one inside\n"},
		"a branch outside":     {"", onMain, "git switch -qc other; echo out >>g; git commit -qam outside", "other\n M f\nmain inside\nother outside\n"},
		"staged outside":       {"", onMain, "echo out >>g; git add g; git rm -q d/h", "main\nD  d/h\nM  g\nmain inside\n"},
		"committed outside":    {"", "git mv f e", "echo out >>g; git commit -qam outside", "main\nR  f -> e\nmain outside\n"},
		"a gc":                 {"", onMain, gc, "main\nmain inside\n"},
		"a gc on both sides":   {"git branch topic/old; git tag -am note v", onBranch + "; git branch -qD topic/old; " + gc, "git branch new; " + gc, "topic/one\nmain first\nnew first\ntopic/one inside\nv note\n"},
		"a deleted branch":     {"git branch old", "git branch -qD old", gc, "main\nmain first\n"},
		"a fetch":              {remote, onMain, "git fetch -q", "main\nmain inside\norigin/main theirs\n"},
		"a fetch and a gc":     {remote, onMain + "; " + gc, "git fetch -q", "main\nmain inside\norigin/main theirs\n"},
		"a split index":        {"git config core.splitIndex true; git update-index --split-index", onBranch, "touch -d 2001-01-01 f g d/h; git status", "topic/one\nmain first\ntopic/one inside\n"},
	} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t, caller{}, committed+c.before)
			p.confined(layered+" "+dev, c.inside, 0)
			p.bare(c.outside)
			p.contain("apply try", 0)
			wantText(t, p.bare(state), c.want)
		})
	}
	t.Run("one branch", func(t *testing.T) {
		p := newProject(t, caller{}, committed)
		p.confined(layered+" "+dev, onMain, 0)
		tip := p.bare("echo out >>g; git commit -qam outside; " + gc + "; git rev-parse HEAD")
		p.contain("apply try", 125, `".git/refs/heads/main" (also changed outside)`, "it is "+strings.TrimSpace(tip)+" outside, and ")
	})
}

func TestOverlayDiffSumsUp(t *testing.T) {
	needProgram(t, "git")
	p := newProject(t, caller{}, committed+"printf 'logs/*\n!logs/kept\n' >.gitignore; mkdir dist; echo old >dist/tracked; git add -A; git commit -qm second")
	inside := p.session(dev)
	id := inside(`printf 'node_modules/\ndist\n*.o\n' >>.gitignore; mkdir -p node_modules/a logs; for i in $(seq 20); do echo dependency | tee node_modules/a/$i >$i.o; done
		echo {} | tee node_modules/a/package.json >package.json; echo new | tee dist/tracked logs/kept >logs/today; git commit -qam 'Say "more"'; git rev-parse --short=10 HEAD`)
	list := p.contain("diff try", 0, "M .gitignore\n", "M dist/tracked\n", "A logs/\nA logs/kept\n", "A package.json (tools outside obey it)\n", "M .git/refs/heads/main\n",
		"A node_modules/... (23 paths, ignored by Git)\n", "A ... (21 paths, ignored by Git)\n", "C "+strings.TrimSpace(id)+` Say "more" (main)`)
	if patch := p.contain("diff -p try", 0, "+++ b/dist/tracked", "# A node_modules/..."); strings.Count(list, "\n") != 10 || strings.Contains(patch, "dependency") {
		t.Errorf("too much is shown:\n%s\n%s", list, patch)
	}
	p.bare("$CONTAIN diff -p try | git apply --check")
	p.contain("diff -p try node_modules/a/1", 0, "+dependency")
	p.contain("diff --all try", 0, "A node_modules/a/20 (ignored by Git)\n", "M .git/index\n")
	p.contain("diff --json try", 0, `"live": true`, `"ignored": "node_modules"`, `"obeyed": true`, `"ref": "refs/heads/main"`)
	wantText(t, p.bare("cd dist; $CONTAIN diff try ."), "M dist/tracked\n")
}

func TestOverlayAppliesSomePaths(t *testing.T) {
	needProgram(t, "git")
	p := newProject(t, caller{}, committed+"mkdir e; touch e/1 e/2")
	p.confined(layered+" "+dev, "echo in | tee -a f >>g; rm -r d e; mkdir -p e new/sub; echo in | tee e/3 new/sub/a >new/b; git commit -qam inside", 0)
	p.contain("apply try nothing", 125, `no change to "nothing"`)
	p.contain("apply try ../f", 125, "is not in")
	p.contain("apply try .git/refs", 125, "applied whole")
	p.contain("apply try f new/sub e/1 e/3", 0)
	wantText(t, p.bare("tail -qn1 f g; find d e new -type f | sort"), "in\n9\nd/h\ne/2\ne/3\nnew/sub/a\n")
	wantText(t, p.contain("diff try d e f g new", 0), "D d/\nD d/h\nD e/2\nM g\nA new/b\n")
	p.bare("echo out | tee f e/1 >new/sub/a")
	wantText(t, p.confined(layered, "cat f e/1 new/sub/a; ls e; echo again >>f", 0), "out\nout\nout\n1\n3\n")
	p.contain("apply try", 0)
	wantText(t, p.bare("cat f; find e new -type f | sort; test ! -e d; git log -1 --format=%s"), "out\nagain\ne/1\ne/3\nnew/b\nnew/sub/a\ninside\n")
}

func TestOverlayWhileItRuns(t *testing.T) {
	needProgram(t, "git")
	eachUser(t, func(t *testing.T, c caller) {
		p := newProject(t, c, committed)
		inside := p.session(dev)

		// Each of these is in the kernel's cache when it is changed outside.
		inside("cat f g d/h; test ! -e new")
		p.bare("sed -i s/1/one/ f; rm -r g d; mkdir d; echo out | tee new >d/i; git add -A; git commit -qm outside")
		wantText(t, inside("head -1 f; ls . d; git status -s; git log -1 --format=%s"), "one\n.:\nd\nf\nnew\n\nd:\ni\noutside\n")

		// The session builds on what it has seen, even on the same line.
		inside("sed -i s/one/two/ f; mkdir app; echo in | tee app/a >app/b; git add -A; git commit -qm inside")
		p.bare("sed -i s/9/nine/ f")
		p.contain("apply try f", 0, "merged")
		wantText(t, inside("sed -n '1p;$p' f")+p.bare("sed -n '1p;$p' f; test ! -e app"), "two\nnine\ntwo\nnine\n")
		p.contain("apply try", 0)
		wantText(t, p.contain("diff try", 0)+p.bare("git status -s; git log -1 --format=%s"), " M f\ninside\n")

		// What has been applied follows the workspace again.
		p.bare("echo out | tee app/a >app/c; rm app/b; git add -A; git commit -qm later; git gc -q")
		wantText(t, p.contain("diff try", 0), "")
		wantText(t, inside("grep . app/*; git status -s; git log -1 --format=%s"), "app/a:out\napp/c:out\nlater\n")
		inside("rm app/c; echo again >>app/a; git commit -qam last")
		p.contain("apply try", 0)
		wantText(t, p.bare("grep -H . app/*; git status -s; git fsck --no-dangling; git log -1 --format=%s"), "app/a:out\napp/a:again\nlast\n")

		// An edit outside that the session could not see is never taken for one that it has.
		inside("echo in >>new; echo in >both; mkdir dir; echo in >dir/both; rm -r d; mkdir d")
		p.bare("mkdir dir; echo out | tee -a new both d/j >dir/both")
		inside("true")
		inside("sed -i s/in/inside/ new both dir/both")
		p.contain("diff try", 0, "M new (also", "M both (also", "M dir/both (also", "D d/j (also")
	})
}

// Git's files belong together, whichever side changed each of them.
func TestOverlayFollowsGitOutside(t *testing.T) {
	needProgram(t, "git")
	const (
		commit = "echo out >>g; git commit -qam outside"
		state  = "git fsck --no-dangling; git branch --show-current; git status -s; git log --format=%s --name-only first.."
	)
	for name, c := range map[string]struct{ before, inside, outside, then, seen, applied string }{
		"an earlier switch": {"git switch -qc other", "echo in >>f", ":", "git commit -qam inside", "other\ninside\n\nf\n", "other\ninside\n\nf\n"},
		"a later switch": {":", "echo in >>f; git add f", "git switch -qc other; " + commit, "git commit -qm inside",
			"main\n M g\ninside\n\nf\n", "other\n M f\noutside\n\ng\n"},
		"a commit": {":", "echo in >>f; git add f", commit, "git commit -qm inside", "main\ninside\n\nf\noutside\n\ng\n", "main\ninside\n\nf\noutside\n\ng\n"},
		"objects that a gc inside had pruned": {"(cat g; echo out) | git hash-object -w --stdin", "git gc -q --prune=now", commit, ":",
			"main\noutside\n\ng\n", "main\noutside\n\ng\n"},
	} {
		for _, live := range []bool{true, false} {
			t.Run(fmt.Sprintf("%s, live %t", name, live), func(t *testing.T) {
				p := newProject(t, caller{}, committed+"git tag first")
				inside := func(script string, _ ...string) string { return p.confined(layered+" "+dev, script, 0) }
				if live {
					inside = p.session(dev)
				}
				p.bare(c.before)
				inside(c.inside)
				p.bare(c.outside)
				inside(c.then)
				wantText(t, inside(state), c.seen)
				p.contain("apply try", 0)
				wantText(t, p.bare(state), c.applied)
			})
		}
	}
}

func TestOverlayCommitsAfterBothSidesHavePacked(t *testing.T) {
	needProgram(t, "git")
	p := newProject(t, caller{}, committed+"git switch -qc topic/one")
	inside := p.session(dev)
	for range 3 {
		inside("echo in >>f; git commit -qam inside; git gc -q; echo in >>f; git commit -qam inside")
		p.contain("apply try", 0)
		inside("git gc -q")
		p.contain("apply try", 0)
		p.bare("echo out >>g; git commit -qam outside; git pack-refs --all")
	}
	wantText(t, p.bare("git status -s; git rev-list --count HEAD"), "10\n")
}

func TestOverlayRemakesAnAppliedDirectory(t *testing.T) {
	p := newProject(t, caller{}, "mkdir -p build old; touch old/f")
	inside := p.session("")
	p.bare("rm -r old")
	inside("touch build/a; mkdir old; touch old/g; ln build/a link")
	p.contain("apply try", 0)
	p.bare("rm build/a link; touch build/b build/c; chmod 750 old")
	wantText(t, inside("ls . build; stat -c %a old"), ".:\nbuild\nold\n\nbuild:\nb\nc\n750\n")
	inside("rm -r build; mkdir build; touch build/d old/f")
	p.contain("apply try", 0)
	wantText(t, p.bare("echo */*"), "build/d old/f old/g\n")
}

func TestOverlayAppliesAHarmlessClone(t *testing.T) {
	needProgram(t, "git")
	p := newProject(t, caller{}, committed)
	inside := p.session(dev)
	inside("git clone -q --no-local . clone; cd clone; git commit -q --allow-empty -m inside")
	for spoil, mend := range map[string]string{
		"git config core.fsmonitor true":     "git config --unset core.fsmonitor",
		"touch .git/hooks/pre-commit":        "rm .git/hooks/pre-commit",
		"ln -s ../f .git/shallow":            "rm .git/shallow",
		"touch .git/objects/info/alternates": "rm .git/objects/info/alternates",
		"echo ../../.git >.git/commondir":    "rm .git/commondir",
	} {
		inside("cd clone; " + spoil)
		p.contain("apply try", 125, `"clone/.git/`, "(protected)")
		inside("cd clone; " + mend)
	}
	p.contain("apply try", 0)
	inside("cd clone; git commit -q --allow-empty -m later")
	p.contain("apply try", 0)
	wantText(t, p.bare("cd clone; git fsck --no-dangling; git status -s; git log --format=%s"), "later\ninside\nfirst\n")
	inside("mkdir clone/.git/rebase-merge")
	p.contain("apply try", 125, `"clone/.git/rebase-merge" (protected)`)
}

// The kernel keeps in its cache whatever a process holds.
func TestOverlayIsCurrentBesideAServer(t *testing.T) {
	p := newProject(t, caller{}, "mkdir -p d/sub; echo old | tee f d/sub/g >d/sub/removed")
	inside := p.session("")
	inside("mkdir app; echo in | tee app/a >app/b; cat d/sub/*; (cd app; exec sleep 100 3<../f 4>>log 5<../d/sub/g) >/dev/null 2>&1 & until test -e /proc/$!/fd/5; do :; done")
	p.contain("apply try", 0)
	p.bare("sed -i s/old/out/ f; mv d ../d; mkdir -p d/sub; echo out | tee d/sub/g d/sub/new app/a >app/c")
	wantText(t, inside("grep . f d/sub/* app/[a-c]"), "f:out\nd/sub/g:out\nd/sub/new:out\napp/a:out\napp/b:in\napp/c:out\n")
	inside("echo more >>f; rm app/b")
	wantText(t, p.contain("diff try", 0), "D app/b\nM f\n")
	p.contain("apply try", 0)
	wantText(t, p.bare("cat f; ls app")+inside("ls app"), "out\nmore\na\nc\nlog\na\nc\nlog\n")
}

func TestOverlayIsRefreshedForAnotherUser(t *testing.T) {
	if os.Geteuid() != 0 {
		testbed.SkipFor(t, testbed.Native, "needs root")
	}
	p := newProject(t, caller{root: true}, "chmod a+rx .. ../..; mkdir d; echo old >f; chown -R nobody: .")
	inside := p.session("--user nobody")
	inside("cat f; perl -e 'rename(\"d\", \"e\") or die $!'", "old")
	p.bare("sed -i s/old/out/ f")
	inside("cat f", "out")
}

func TestOverlayRenamesADirectory(t *testing.T) {
	needProgram(t, "git")
	needProgram(t, "perl")
	const rename = `rename() { perl -e 'rename($ARGV[0], $ARGV[1]) or die "$!\n"' "$@"; }; `
	eachUser(t, func(t *testing.T, c caller) {
		p := newProject(t, c, committed+"mkdir -p a/b/closed empty full/x kept/sub; echo 1 | tee a/f a/b/closed/f kept/a kept/sub/a kept/sub/frozen >kept/z; ln -s f a/link; chmod 555 a/b/closed; chmod 750 a")
		defer p.bare("chmod -R u+rwx ~")
		const (
			moves = rename + `git mv d moved; echo 2 >a/new; rename a/ empty; cd empty; rename "$PWD/b" ../b; cd ..; if rename b full 2>/dev/null; then exit 1; fi; `
			shown = `find . -name .git -prune -o -printf '%p %M %l\n' | sort; git status -s`
		)
		want := p.bare("cp -a . ../copy; cd ../copy; " + moves + shown)
		wantText(t, p.confined(layered+" "+dev+" --deny-write kept/sub/frozen", rename+"if rename kept away 2>/dev/null; then exit 1; fi; "+moves+shown, 0), want)
		p.contain("apply try", 0)
		wantText(t, p.bare(shown), want)
	})
}

func TestOverlayCommitsInALinkedWorktree(t *testing.T) {
	needProgram(t, "git")
	eachUser(t, func(t *testing.T, c caller) {
		p := newProject(t, c, committed+"git worktree add -q -b side ../linked")
		p.dir = p.home + "/linked"
		inside := p.session(dev)
		inside("sed -i s/1/in/ f; git commit -qam inside")
		wantText(t, p.bare("git status -s; git log -1 --format=%s; cd ../work; git commit -q --allow-empty -m outside; git gc -q"), "first\n")
		inside("git log -1 --format=%s main", "outside")
		p.contain("diff try", 0, "M f\n", " inside (side)\n")
		p.contain("apply try", 0)
		wantText(t, p.bare("git fsck --no-dangling; git status -s; git log -1 --format=%s; git commit -q --allow-empty -m after; cd ../work; git status -s; git log -1 --format=%s"), "inside\noutside\n")
		inside("git log -1 --format=%s", "after")
	})
}
