package sandbox_test

import (
	"os"
	"strings"
	"testing"

	"github.com/contain/contain/internal/test/testbed"
)

const (
	layered = "--sandbox --overlay try"

	files = `mkdir -p gone/sub replaced/sub becomes-file locked ../outside; echo kept >../outside/f; ln -s ../outside way-out
		for f in edited mode removed becomes-dir touched gone/sub/f replaced/f replaced/sub/f becomes-file/f locked/f; do echo old >$f; done; chmod 555 locked`
	edits = `echo new >>edited; chmod 751 mode; rm removed; touch touched; rm -r gone replaced becomes-file becomes-dir way-out
		mkdir -p replaced/sub becomes-dir way-out new/closed; echo new | tee replaced/sub/g becomes-file becomes-dir/f way-out/f new/closed/f >'new/a
b'; ln -s /nowhere link; chmod 755 locked; echo new >locked/g; chmod 555 locked new/closed`
	// snapshot prints all that an overlay must carry over.
	snapshot = `find . -printf '%p %M %l\n' | sort; find . -type f -exec cksum {} + | sort`
)

func TestOverlay(t *testing.T) {
	eachUser(t, func(t *testing.T, c caller) {
		p := newProject(t, c, files)
		defer p.bare("chmod -R u+rwx ~")
		before := p.bare(snapshot)
		p.confined(layered, edits, 0)
		inside := p.confined(layered, snapshot, 0)
		if p.bare(snapshot) != before || inside == before {
			t.Fatal("the real files changed, or the second run did not continue in the layer")
		}
		if list := p.contain("diff try", 0, "M edited\n", "M mode\n", "D removed\n", "D gone/sub/f\n", "D replaced/sub/f\n", "A link\n", `A new/a\nb`); strings.Contains(list, "touched") {
			t.Errorf("a file that did not change is listed:\n%s", list)
		}
		p.contain("diff --json", 0, `"version": 1`, "\"overlays\": [\n    \"try\"")
		p.contain("diff --json try", 0, `"version": 1`, `"changes": [`, "\"path\": \"edited\",\n      \"kind\": \"modified\"")
		p.contain("__complete -- apply t", 0, "try\n")
		p.contain("diff --patch try", 0, "+++ b/edited\n@@ -1,1 +1,2 @@\n old\n+new\n", "new mode 100751")
		p.contain("apply try", 0)
		if after := p.bare(snapshot); after != inside {
			t.Errorf("the layer had\n%s\nand the workspace has\n%s", inside, after)
		}
		p.bare("cat ../outside/f", "kept")
		p.contain("apply try", 125, `no overlay named "try"`)

		p.confined(layered, "rm edited; mkdir -p a/b; touch a/b/c; chmod 0 a/b/c a/b a", 0)
		p.contain("diff --patch try", 0, "a/b/c")
		p.contain("discard try", 0)
		if p.bare(snapshot) != inside || p.contain("diff", 0) != "" {
			t.Error("discard changed the workspace, or left the layer")
		}
	})
}

func TestOverlayRefusesBeforeItChangesAnything(t *testing.T) {
	for name, c := range map[string]struct{ inside, outside, want string }{
		"both edit":            {"echo in >f", "echo out >f", `"f" (also changed outside)`},
		"both create":          {"echo in >n", "echo out >n", `"n" (also`},
		"removed outside":      {"echo in >f", "rm f", `"f" (also`},
		"removed inside":       {"rm f", "echo out >f", `"f" (also`},
		"added to a removed":   {"rm -r d", "touch d/new", `"d/new" (also`},
		"a link in the way":    {"echo in >d/f", "mv d ../d; ln -s ../d d", `"d" (also`},
		"protected":            {"mkdir -p p/q", "", `"p/q" (protected)`},
		"protected, by a link": {"ln -s d p", "", `"p" (protected)`},
		"a repository":         {"mkdir -p d/a/b/c/.git", "", `"d/a/b/c/.git" (protected)`},
	} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t, caller{}, "mkdir d; echo old | tee f d/f")
			p.confined(layered+" --profile dev --deny-write p/q", "touch a-first; "+c.inside, 0)
			p.bare(c.outside)
			p.confined(layered, "true", 0) // a later run must not forget
			before := p.bare(snapshot)
			p.contain("apply try", 125, c.want)
			if p.bare(snapshot) != before {
				t.Error("the workspace changed")
			}
		})
	}
}

func TestOverlayBuildsOnWhatChangedBetweenRuns(t *testing.T) {
	p := newProject(t, caller{}, "echo 1 >f")
	p.confined(layered, "touch other", 0)
	p.bare("echo 2 >>f")
	p.confined(layered, "echo 3 >>f", 0)
	p.contain("apply try", 0)
	p.bare("cat f", "1\n2\n3\n")
}

func TestOverlayCarriesCommits(t *testing.T) {
	needProgram(t, "git")
	const refresh = "touch -d 2001-01-0$(git rev-list --count HEAD) idle; git status"
	p := newProject(t, caller{}, "git init -q; echo 1 | tee f idle; git add -A; git commit -qm first")
	p.confined(layered+" "+dev, "echo 2 >f; git commit -qam second", 0)
	p.bare(refresh)
	p.contain("apply try", 0)
	p.bare(`test -z "$(git status -s)"; git log --format=%s`, "second\nfirst\n")

	p.confined(layered+" "+dev, refresh+"; echo 3 >f", 0)
	p.bare("touch staged; git add staged")
	p.contain("apply try", 0)
	p.bare("git status -s", " M f\nA  staged\n")

	p.confined(layered+" "+dev, "git add f", 0)
	p.bare("git rm -q --cached f")
	p.contain("apply try", 125, `".git/index" (also changed outside)`)
}

func TestOverlayApplyCanBeRepeated(t *testing.T) {
	p := newProject(t, caller{}, files)
	defer p.bare("chmod -R u+rwx ~")
	inside := p.confined(layered, edits+"; head -c 1M /dev/zero >mode; "+snapshot, 0)
	before := p.bare(snapshot)
	p.bare("ulimit -f 100; ! $CONTAIN apply try", `copying "mode": file too large; nothing was applied`)
	if p.bare(snapshot) != before {
		t.Error("a failed apply changed the workspace")
	}
	p.contain("apply try", 0)
	if after := p.bare(snapshot); after != inside {
		t.Errorf("the layer had\n%s\nand the workspace has\n%s", inside, after)
	}
}

func TestOverlayKeepsProtectionsAndOneUser(t *testing.T) {
	eachUser(t, func(t *testing.T, c caller) {
		p := newProject(t, c, "mkdir -p a/b ../other; echo made-up | tee secret a/b/f")
		p.stops(layered+" --hide secret --deny-write a/b/f", "cat secret", "echo >>a/b/f", "mv a/b/f a/g")
		p.confined(layered+" --write ..", "! ls ~/.local/state/contain/overlays/try", 0)
		p.contain("start --name layered "+layered+" sleep 100", 0)
		defer p.contain("stop layered", 0)
		p.contain("discard try", 125, "in use")
		p.confined(layered, "true", 125, "in use")
	})
}

func TestOverlayOfAPathThatIsNotUTF8(t *testing.T) {
	p := newProject(t, caller{}, "mkdir 'caf\xe9'")
	p.dir += "/caf\xe9"
	p.confined(layered+" --deny-write h\xe9", "touch f h\xe9", 0)
	p.contain("apply try", 125, "(protected)")
	p.confined(layered, "rm h\xe9", 0)
	p.contain("apply try", 0)
	p.bare("test -f f")

	// Version 1 stored U+FFFD for the byte.
	p.confined(layered, "touch g", 0)
	writeFile(t, p.home+"/.local/state/contain/overlays/try/layer.json", `{"version":1,"workspace":"`+strings.ToValidUTF8(p.dir, `\ufffd`)+`"}`)
	p.contain("apply try", 0)
	p.bare("test -f g")
}

func TestOverlayNeverRemovesAnObject(t *testing.T) {
	needProgram(t, "git")
	const (
		repository = "git init -q -b main; git commit -q --allow-empty -m first; git switch -qc side; echo 1 >f; git add f; git commit -qm side; git rev-parse HEAD >../side; git switch -q main"
		prune      = "git branch -D side; git reflog expire --expire=now --all; git gc -q --prune=now"
	)
	t.Run("pruned inside", func(t *testing.T) {
		p := newProject(t, caller{}, repository)
		p.confined(layered, prune, 0)
		p.bare("git branch keep side")
		p.contain("apply try", 0)
		p.bare("git fsck; ! git rev-parse -q --verify side; git show keep:f", "1\n")
	})
	t.Run("pruned outside", func(t *testing.T) {
		p := newProject(t, caller{}, repository)
		p.confined(layered, "git branch keep side", 0)
		p.bare(prune)
		p.contain("apply try", 125, "pruned outside")
		p.bare("git fsck")
	})
	t.Run("packed outside", func(t *testing.T) {
		p := newProject(t, caller{}, repository)
		p.confined(layered+" "+dev, "git branch keep $(git commit-tree -p side -m more side^{tree})", 0)
		p.bare("git repack -adq")
		p.contain("apply try", 0)
		p.bare("git fsck; git show keep:f", "1\n")
	})
	for _, again := range []string{"rm -rf .git; git init -q", "rm -rf .git/*; git init -q"} {
		t.Run(again, func(t *testing.T) {
			p := newProject(t, caller{}, repository+"; git tag v side")
			p.confined(layered+" --write .git/config --write .git/hooks", again+"; touch new", 0)
			p.contain("apply try", 0, "history is never removed")
			p.bare("git fsck; test -f new; git reflog side; git show side:f v:f", "1\n1\n")
		})
	}
	t.Run("the repository", func(t *testing.T) {
		p := newProject(t, caller{}, repository+"; git init -q nested")
		p.confined(layered+" --write .git/config --write .git/hooks --write nested/.git/config --write nested/.git/hooks", "rm -rf .git nested", 0)
		p.contain("diff try", 0, "S .git/ (")
		p.contain("apply try", 0, "history is never removed")
		p.bare("git fsck; git show side:f; test ! -e nested")
	})
}

// With no reflog, no one file has been changed on both sides.
func TestOverlaySeesARefChangeInAnotherFile(t *testing.T) {
	needProgram(t, "git")
	const pack = "; git pack-refs --all"
	for name, c := range map[string]struct{ inside, outside string }{"packed outside": {"", pack}, "packed inside": {pack, ""}} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t, caller{}, "git init -q; for n in 1 2 3; do git commit -q --allow-empty -m $n; done; git tag v"+pack)
			p.confined(layered, "git tag -f v HEAD~1"+c.inside, 0)
			p.bare("git tag -f v HEAD~2" + c.outside)
			p.confined(layered, "true", 0)
			p.contain("apply try", 125, "also changed outside")
		})
	}
}

func TestOverlayIsNewerThanWhatWasBuiltOutside(t *testing.T) {
	needProgram(t, "make")
	p := newProject(t, caller{}, `echo old >src; printf 'out: src\n\tcp src out\n' >Makefile`)
	p.confined(layered, "echo new >src; touch -d 2001-01-02 a; touch -d 2001-01-01 b", 0)
	p.bare("make")
	p.contain("apply try", 0)
	p.bare("test a -nt b; make -s; cat out", "new\n")
}

func TestOverlayIsOlderThanWhatWasEditedOutside(t *testing.T) {
	needProgram(t, "make")
	needProgram(t, "git")
	p := newProject(t, caller{}, `git init -q; echo out >.gitignore; echo old >src; printf 'out: src\n\tcp src out\n' >Makefile; git add .`)
	p.confined(layered, "make; touch -d '-1 minute' out", 0)
	p.bare("echo new >src")
	p.contain("apply try", 0)
	p.bare("make -s; cat out", "new\n")
}

func TestOverlayLeavesNoStaleBuild(t *testing.T) {
	needProgram(t, "make")
	needProgram(t, "git")
	const (
		sources = `echo a1 >a; echo b1 >b; echo text >README; printf 'out: a b\n\tcat a b >out\n' >Makefile; touch -d '-1 hour' *; `
		tick    = "touch ../now; until test -n \"$(touch ../later; find ../later -newer ../now)\"; do :; done; "
	)
	for name, c := range map[string]struct{ before, inside, outside, want string }{
		"no Git":                 {"", "make", "echo b2 >b", "a1\nb2\n"},
		"an output that existed": {tick + "make", "echo a2 >a; make", "echo b2 >b", "a2\nb2\n"},
		"an output not ignored":  {"git init -q; git add .", "make", "echo b2 >b", "a1\nb2\n"},
		"an ignored source":      {"git init -q; printf 'a\nout\n' >.gitignore; git add .", "echo a2 >a", "echo more >>README; make", "a2\nb1\n"},
		"rebuilt outside":        {"make", "echo a2 >a", "echo b2 >b; make -B", "a2\nb2\n"},
		"an edit between runs":   {"", "make", "echo b2 >b; $CONTAIN run " + layered + " true", "a1\nb2\n"},
		"after a failed attempt": {"", "make; touch -d '-1 minute' out; echo a2 >a", "! $CONTAIN apply try 3>>a", "a2\nb1\n"},
	} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t, caller{}, sources+c.before)
			p.confined(layered, c.inside, 0)
			p.bare(tick + c.outside)
			p.contain("apply try", 0)
			p.bare("make -s; cat out", c.want)
		})
	}
}

func TestOverlayKeepsOrNamesWhatIsUnusual(t *testing.T) {
	needProgram(t, "python3")
	eachUser(t, func(t *testing.T, c caller) {
		p := newProject(t, c, "echo old | tee first tagged; echo mine >.contain-apply")
		p.confined(layered, `truncate -s 300M sparse; echo middle | dd of=sparse bs=1M seek=100 conv=notrunc; mkdir d; ln first d/second
			python3 -c 'import os; os.setxattr("tagged", "user.tag", b"value")'; mkfifo pipe; touch program; chmod 4755 program; echo too >>.contain-apply
			mkdir -p closed/a; echo in >closed/a/f; chmod 0 closed/a/f closed/a closed`, 0)
		p.contain("diff try", 0, "S pipe (")
		p.contain("apply try", 0, `"pipe": FIFOs`, `"program": its set-ID bits`)
		p.bare(`test $(du -k sparse | cut -f1) -lt 2048; test first -ef d/second; test ! -u program; stat -c %s sparse; cat .contain-apply
			for f in closed closed/a closed/a/f; do test $(stat -c %a $f) = 0; chmod 700 $f; done
			dd if=sparse bs=1M skip=100 count=1 | head -c 7; python3 -c 'import os; print(os.listxattr("tagged"), os.getxattr("tagged", "user.tag"))'`,
			"314572800\nmine\ntoo\n", "middle\n", "['user.tag'] b'value'")
	})
}

func TestOverlayDeeperThanPathsAndDescriptorsReach(t *testing.T) {
	needProgram(t, "python3")
	const descend = `python3 -c 'import os
for _ in range(300): os.makedirs("directory-of-some-length", exist_ok=True); os.chdir("directory-of-some-length")
`
	p := newProject(t, caller{}, descend+`open("f", "w").write("old")'`)
	p.confined(layered, descend+`open("f", "a").write(" new")'`, 0)
	p.bare("(ulimit -n 64; $CONTAIN apply try); "+descend+`print(open("f").read())'`, "old new")
}

func TestOverlayAfterAPowerCut(t *testing.T) {
	p := newProject(t, caller{}, "")
	const restart = "f=~/.local/state/contain/overlays/try/unflushed; test ! -e $f || echo an earlier boot >$f"
	p.confined(layered, "touch flushed", 0)
	p.bare(restart)
	p.contain("apply try", 0)

	p.contain("start --name layered "+layered+" sh -c >f;sleep${IFS}100", 0)
	testbed.Await(t, "the file to be written", func() bool {
		_, err := os.Stat(p.home + "/.local/state/contain/overlays/try/upper/f")
		return err == nil
	})
	p.bare(restart)
	p.contain("stop layered", 0)
	p.confined(layered, "true", 0) // a later run must not forget
	p.contain("diff try", 0, "may be incomplete", "A f\n")
	p.contain("apply try", 125, "may be incomplete")
	p.bare("test ! -e f")
	p.contain("apply --incomplete try", 0)
	p.bare("test -e f")
}

func TestOverlayOfVersion1Opens(t *testing.T) {
	p := newProject(t, caller{root: true}, "")
	dir := p.home + "/.local/state/contain/overlays/old"
	testbed.Check(t, os.CopyFS(dir, os.DirFS("testdata/overlay-v1")))
	writeFile(t, dir+"/layer.json", strings.ReplaceAll(testbed.Read(t, dir+"/layer.json"), "/workspace", p.dir))
	p.contain("diff old", 0, "A added\n", "A edited (also changed outside)\n", "A hook (protected)\n")
	p.bare("rm " + dir + "/upper/edited " + dir + "/upper/hook")
	p.contain("apply old", 0)
	p.bare("test -f added")
}
