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
			if p.contain("apply try", 125, c.want); p.bare(snapshot) != before {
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
	p.bare("git rm -q --cached staged")
	p.contain("apply try", 125, `".git/index" (also changed outside)`)
}

func TestOverlayApplyCanBeRepeated(t *testing.T) {
	p := newProject(t, caller{}, files)
	defer p.bare("chmod -R u+rwx ~")
	inside := p.confined(layered, edits+"; head -c 1M /dev/zero >new/large; "+snapshot, 0)
	before := p.bare(snapshot)
	p.bare("ulimit -f 100; ! $CONTAIN apply try", `copying "new/large": file too large; nothing was applied`)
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

func TestOverlayOfVersion1Opens(t *testing.T) {
	p := newProject(t, caller{root: true}, "")
	dir := p.home + "/.local/state/contain/overlays/old"
	testbed.Check(t, os.CopyFS(dir, os.DirFS("testdata/overlay-v1")))
	writeFile(t, dir+"/layer.json", strings.ReplaceAll(testbed.Read(t, dir+"/layer.json"), "/workspace", p.dir))
	p.contain("diff old", 0, "A added\n", "A edited (also changed outside)\n", "A hook (protected)\n")
}
