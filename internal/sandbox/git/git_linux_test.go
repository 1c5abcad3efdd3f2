package git

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// A home is a made-up home directory with a repository in it. No sandbox runs: the tests write what one would.
type home struct {
	t         *testing.T
	dir, work string
}

func newHome(t *testing.T, script string) *home {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("needs git")
	}
	h := &home{t: t, dir: follow("/", t.TempDir())}
	h.work = h.dir + "/work"
	if err := os.Mkdir(h.work, 0o755); err != nil {
		t.Fatal(err)
	}
	h.sh("git config --global user.name A; git config --global user.email a@example.com; git init -qb main; git commit -q --allow-empty -m first\n" + script)
	return h
}

func (h *home) sh(script string, env ...string) string {
	h.t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = h.work, append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + h.dir}, env...)
	output, err := cmd.CombinedOutput()
	if err != nil {
		h.t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return string(output)
}

func (h *home) plan() Plan {
	h.t.Helper()
	s := NewSurvey(Site{Workspace: h.work, Home: h.dir, Dir: h.t.TempDir(), Getenv: func(name string) string { return map[string]string{"HOME": h.dir}[name] }})
	s.Add(h.work)
	plan, err := s.Plan()
	if err != nil {
		h.t.Fatal(err)
	}
	return plan
}

func (h *home) want(got string, texts ...string) {
	h.t.Helper()
	for _, text := range texts {
		if unwanted, absent := strings.CutPrefix(text, "no "); strings.Contains(got, unwanted) == absent {
			h.t.Errorf("want %q in:\n%s", text, got)
		}
	}
}

func TestFormatReadsBack(t *testing.T) {
	tool := newHome(t, "").plan().State.Tool
	var want []setting
	for _, text := range []string{"", " a ", "a  b", "a\tb", "#", "a;b", `"\`, "a\n[core]\nfsmonitor=x", "a\rb", "\xff", "a.b]"} {
		want = append(want, setting{key{"a", strings.ReplaceAll(text, "\n", ""), "b"}, text})
	}
	if got, err := tool.parse(format(want)); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestScripts(t *testing.T) {
	for line, want := range map[string]string{
		"./x":                 "./x",
		"A=b tools/x --flag":  "tools/x",
		"python3 -u strip %f": "strip",
		`"$(git rev-parse --show-toplevel)/bin/x" "$@"`: "./bin/x",
		"f() { ./x; }; f":              "./x",
		`sh -c 'cd . && bin/x "$1"' -`: "bin/x",
		`"my tools/x" a`:               "my tools/x",
		"less -R | a/b >logs/out":      "a/b",
		"git add docs/README.md":       "",
		"git rebase origin/main":       "",
	} {
		if got := strings.Join(scripts(line), ","); got != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}

func TestAskingRunsNothing(t *testing.T) {
	h := newHome(t, `echo .env >../rules; git config core.excludesFile ~/rules; echo made-up >.env; echo a | tee :odd same >edited; git add same edited; echo b >edited
		git config core.fsmonitor 'touch ~/ran; false'`)
	tool, paths := h.plan().State.Tool, []string{h.work + "/.env", h.work + "/:odd", h.work + "/same", h.work + "/edited"}
	for want, ask := range map[string]func(string, []string) (map[string]bool, error){".env": tool.Ignored, "edited same": tool.Tracked, ":odd same": tool.Staged} {
		found, err := ask(h.work, paths)
		if got := strings.ReplaceAll(strings.Join(slices.Sorted(maps.Keys(found)), " "), h.work+"/", ""); got != want || err != nil {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
	h.sh("test ! -e ~/ran; git ls-files; test -e ~/ran")
}

func TestGitInTheWorkspaceIsNotRun(t *testing.T) {
	h := newHome(t, `mkdir bin; cp "$(git --exec-path)/git" bin/git`)
	t.Setenv("PATH", h.work+"/bin:"+os.Getenv("PATH"))
	if planted := h.work + "/bin/git"; Find(os.Getenv, nil, nil).Path != planted || h.plan().State.Tool.Path == planted {
		t.Errorf("got %+v", h.plan().State.Tool)
	}
}

func TestSettingsAreExchanged(t *testing.T) {
	h := newHome(t, `git remote add origin https://made-up@example.com/a; git remote add old https://u:made-up@example.com/b
		git config http.extraHeader made-up; git config core.hooksPath hooks; echo '# a remark' >>.git/config`)
	state := h.plan().State
	private := "C=" + state.Private[0].Copy
	h.want(h.sh("cat $C", private), "https://example.com/a", "no made-up")
	inode := h.sh(`git config -f $C branch.main.remote origin; git config -f $C --rename-section remote.old remote.new; git config -f $C core.fsmonitor ./x
		git config -f $C --unset core.hooksPath; git config -f $C remote.origin.url https://example.org/a; git config -f $C remote.x.url ext::x
		git config -f $C user.name Inside; git config user.name Outside; git config pull.rebase true; ls -i .git/config`, private)
	found := state.Settle()
	if len(found) != 1 {
		t.Fatalf("got %+v", found)
	}
	h.want(found[0].What, "core.fsmonitor", "core.hookspath", "remote.origin.url", "remote.x.url", "user.name", "no branch")
	h.want(h.sh("git config --local --list; grep remark .git/config; ls -i .git/config"), "branch.main.remote=origin", "remote.new.url=https://u:made-up@example.com/b", "no remote.old.url",
		"origin.url=https://made-up@example.com/a", "extraheader=made-up", "hookspath=hooks", "name=Outside", "no fsmonitor", "no ext::", inode)
	h.want(h.sh("git config -f $C --list", private), "pull.rebase=true", "fsmonitor=./x", "name=Outside", "no made-up")
	if again := state.Settle(); len(again) > 0 {
		t.Errorf("reported again: %+v", again)
	}
	h.want(h.sh(found[0].Restore+"; git config --local --list"), "fsmonitor=./x", "no hookspath")

	// A copy that has been spoilt changes nothing, and is made again.
	for _, act := range []string{"rm $C", "echo [ >$C", "ln -sf ~/.gitconfig $C", "rm $C; mkfifo $C", "rm -r $(dirname $C)"} {
		before := h.sh(act+"; cat .git/config", private)
		if found := state.Settle(); len(found) > 0 || h.sh("git config -f $C branch.main.remote >/dev/null; cat .git/config", private) != before {
			t.Errorf("after %s: %+v", act, found)
		}
	}
}

func TestCommitted(t *testing.T) {
	h := newHome(t, `save() { git add -A; git commit -qm "$1"; }; mkdir d; seq 1 9 >d/f; save base; git branch other; git branch clash
		sed -i s/1/one/ d/f; save one; git switch -q other; sed -i s/9/nine/ d/f; save nine; git switch -q clash; sed -i s/1/uno/ d/f; save uno; git switch -q main`)
	state := h.plan().State
	for _, c := range []struct {
		script string
		want   bool
	}{
		{"git switch -q other", true},
		{"git checkout -q main~", true},
		{"git merge -q other", true},
		{"! git merge -q clash", true},
		{"! git -c merge.conflictStyle=diff3 cherry-pick clash", true},
		{"echo new >>d/f", false},
		{"tac d/f >g; mv g d/f", false},
		{"echo new >>d/f; git commit -qam new", false},
		{"echo new >>d/f; git commit -qam new; git replace other HEAD", false},
		// The tree of a trusted commit is overwritten with another.
		{`echo forged >d/f; git commit -qam forged; at() { git rev-parse $1:d | sed 's,..,.git/objects/&/,'; }; cp -f $(at HEAD) $(at clash); git show clash:d/f | grep forged`, false},
	} {
		h.sh("git reset -q --hard; git checkout -q --detach main; " + c.script)
		if got := state.Committed(h.work + "/d/f"); got != c.want {
			t.Errorf("after %s: got %v", c.script, got)
		}
	}
}

func TestGitmodulesIsJudgedByItsSettings(t *testing.T) {
	h := newHome(t, "")
	state := h.plan().State
	for line, want := range map[string]bool{"url = ../a": true, "path = a/b": true, "path = .vscode": false, "path = ../a": false, "update = !x": false, "url = ext::x": false} {
		h.sh("printf '[submodule \"a\"]\n" + line + "\n' >.gitmodules")
		if state.Committed(h.work+"/.gitmodules") != want {
			t.Errorf("%s: want %v", line, want)
		}
	}
}

func TestAnEarlierSandboxsCommitIsNotTrusted(t *testing.T) {
	h := newHome(t, "echo old >f; git add f; git commit -qm old")
	for _, act := range []string{"echo new >f; git commit -qam new; git commit -q --allow-empty -m more", "rm .git/contain-commits"} {
		state := h.plan().State
		h.sh(act)
		if found := state.Settle(); len(found) > 0 {
			t.Fatalf("got %+v", found)
		}
		if later := h.plan().State; later.Committed(h.work + "/f") {
			t.Errorf("trusted after %s", act)
		}
	}
	state := h.plan().State
	h.sh("git checkout -q HEAD~2")
	if !state.Committed(h.work + "/f") {
		t.Error("the user's commit before it is not trusted")
	}
}

func TestASubmodulesTreeCannotBeMovedOut(t *testing.T) {
	h := newHome(t, "git clone -q . ../lib; git -c protocol.file.allow=always submodule -q add ~/lib; git commit -qm lib; git submodule -q deinit -f lib")
	state := h.plan().State
	const show = "git config -f .git/modules/lib/config --list"
	h.sh("echo 'gitdir: ../.git/modules/lib' >lib/.git; git config -f $C core.worktree ../../../lib", "C="+state.Private[1].Copy)
	state.Settle()
	h.want(h.sh(show), "core.worktree")
	h.sh("rm -r lib; ln -s ~ lib")
	state.Settle()
	h.want(h.sh(show), "no core.worktree")
}

func TestDisarm(t *testing.T) {
	const payload = `printf '#!/bin/sh\ntouch ~/ran; exit 1\n' >~/run; chmod +x ~/run; new() { git init -q "$@" new; git -C new commit -q --allow-empty -m a; }; `
	for name, c := range map[string]struct{ plant, use string }{
		"setting":           {"new; git -C new config core.fsmonitor ~/run", "git -C new status"},
		"include":           {"new; git config -f new/more core.fsmonitor ~/run; git -C new config include.path ../more", "git -C new status"},
		"hook":              {"new; cp ~/run new/.git/hooks/post-commit", "git -C new commit --allow-empty -m b"},
		"linked hooks":      {"new; mkdir h; cp ~/run h/post-commit; rm -r new/.git/hooks; ln -s ../../h new/.git/hooks", "git -C new commit --allow-empty -m b"},
		"bare":              {"git init -q --bare new; git -C new config alias.up '!~/run'", "git -C new up || git -C new rev-parse --git-dir"},
		"separate":          {"new --separate-git-dir elsewhere; git -C new config core.fsmonitor ~/run", "git -C new status"},
		"worktree's":        {"git worktree add -q new; git config extensions.worktreeConfig true; git -C new config --worktree core.fsmonitor ~/run", "git -C new status"},
		"commondir":         {"new; cp -r .git common; git config -f common/config core.fsmonitor ~/run; echo ../common >.git/commondir", "git status"},
		"submodule":         {"new; git -c protocol.file.allow=always submodule -q add ./new sub; git -C sub config core.fsmonitor ~/run", "git -C sub status; test $(git -C sub rev-parse --show-toplevel) = $PWD/sub"},
		"rebase":            {"new; git commit -q --allow-empty -m b; ! git rebase -q -x false -x ~/run HEAD~", "git rebase --continue"},
		"rebase's strategy": {"new; mkdir git-merge-a; cp ~/run git-merge-a/b; for f in x y; do touch $f; git add $f; git commit -qm $f; done; GIT_SEQUENCE_EDITOR='sed -i 1cbreak' git rebase -qi -s a/b HEAD~2", "git rebase --continue"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := newHome(t, "")
			h.sh(payload + c.plant + "\n(" + c.use + ") || true; test -e ~/ran")
			h = newHome(t, "")
			state := h.plan().State
			h.sh(payload + c.plant)
			found := append(state.Settle(), state.Disarm(h.work+"/new")...)
			if len(found) != 1 || !exists(found[0].Kept) {
				t.Fatalf("got %+v", found)
			}
			if again := append(state.Settle(), state.Disarm(h.work+"/new")...); len(again) > 0 {
				t.Errorf("reported again: %+v", again)
			}
			h.sh("rm -f ~/ran; " + c.use + "; test ! -e ~/ran")
		})
	}
}

func TestOrdinaryRepositoriesAreLeftAlone(t *testing.T) {
	h := newHome(t, "git commit -q --allow-empty -m b; ! git rebase -q -x false -x true HEAD~")
	state := h.plan().State
	h.sh(`git clone -q . a; git clone -q --mirror . b; git clone -q --shared --sparse . c; git -C a worktree add -q ../d; git -C a -c protocol.file.allow=always submodule -q add ~/work/c`)
	found := state.Settle()
	for _, dir := range []string{"a", "b", "c", "d", "a/c"} {
		found = append(found, state.Disarm(filepath.Join(h.work, dir))...)
	}
	if len(found) > 0 {
		t.Errorf("got %+v", found)
	}
}
