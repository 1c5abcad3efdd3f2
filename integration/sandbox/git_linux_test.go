package sandbox_test

import (
	"slices"
	"strings"
	"testing"
)

// team is a clone whose branches differ in an editor's settings, with a submodule that has not been fetched.
const team = `git config --global protocol.file.allow always; git config --global init.defaultBranch main; git config --global alias.last 'log -1 --format=%H%ae'
save() { git add -A; git commit -qm "$1"; }
git init -q ../lib; (cd ../lib; mkdir .vscode; echo {} >.vscode/settings.json; save lib)
git init -q ../seed; cd ../seed; mkdir .vscode src docs; seq 1 9 >.vscode/settings.json; echo a | tee src/a >docs/a; git submodule -q add ../lib lib; save first
git switch -qc theirs; sed -i s/1/one/ .vscode/settings.json; echo {} >.mcp.json; save theirs
git switch -qc ours main; sed -i s/9/nine/ .vscode/settings.json; save ours
git switch -q main; git clone -q --bare . ../remote.git; cd ../work; git clone -q ../remote.git .; git worktree add -q ../beside
`

// gitState prints all that a day's work leaves behind.
const gitState = `git for-each-ref; git status --short --branch --ignored; git config --local --list | sort; git worktree list; git submodule status
git --git-dir ~/remote.git for-each-ref 2>&1 || true; find . -name .git -prune -o -type f -print | sort | xargs cksum`

// compareGit runs each step in a project outside, and in another under flags. All that they print and leave must agree.
func compareGit(t *testing.T, flags, setUp string, steps ...string) {
	t.Helper()
	needProgram(t, "git")
	const clock = "export GIT_AUTHOR_DATE='1700000000 +0000' GIT_COMMITTER_DATE='1700000000 +0000' GIT_EDITOR=true\n"
	var transcripts [2][]string
	for side := range transcripts {
		p := newProject(t, caller{}, "")
		p.bare(clock + setUp)
		for i, step := range append(slices.Clone(steps), gitState) {
			var output string
			if side == 0 || i == len(steps) {
				output = p.bare(clock + step)
			} else {
				output = p.confined(flags, clock+step, 0)
			}
			transcripts[side] = append(transcripts[side], strings.ReplaceAll(output, p.home, "~"))
		}
	}
	for i, step := range append(steps, "the end") {
		if outside, inside := transcripts[0][i], transcripts[1][i]; inside != outside {
			t.Fatalf("at %s\noutside:\n%s\ninside:\n%s", step, outside, inside)
		}
	}
}

func TestGitDaysWork(t *testing.T) {
	for name, steps := range map[string][]string{
		"tracked settings": {
			"git switch theirs", "echo b >src/a; git commit -am b; git show --stat", "git switch ours; git rebase theirs", "git switch main; git merge --no-ff origin/ours",
			"git merge origin/theirs", "echo c >src/a; git stash; git checkout HEAD~2; git switch -; git stash pop", "git reset --hard origin/main; git clean -fdx",
		},
		"remotes": {
			"git switch -c topic; git commit --allow-empty -m a; git push -u origin topic", "git branch -m renamed; git status -sb", "git remote add fork ../remote.git; git fetch fork",
			"git remote rename fork other; git branch -u other/main; git pull --rebase", "git switch main; git branch -D renamed; git remote remove other",
			"git config user.email work@example.com", "git commit --allow-empty -m b; git last; git tag -am v1 v1; git push -q --follow-tags; git gc -q",
		},
		"submodules and worktrees": {
			"git submodule update --init", "git -C lib switch -c topic; git -C lib commit --allow-empty -m a; git commit -am lib", "git submodule update --remote; git submodule sync",
			"git worktree add trees/a theirs", "git -C trees/a commit --allow-empty -m b", "git worktree remove --force trees/a",
			"git submodule deinit -f lib", "git submodule update --init", "git mv lib moved; git -C moved status", "git commit -m moved; git rm moved", "git worktree prune; git worktree list",
			"git sparse-checkout set src; ls", "git sparse-checkout disable; ls", "git init -q new; git -C new commit --allow-empty -m c; git -C new remote add origin ../x", "git -C new last",
		},
	} {
		for _, flags := range []string{dev, "--sandbox"} {
			t.Run(name+"/"+flags, func(t *testing.T) {
				t.Parallel()
				compareGit(t, flags+" --write ../remote.git --read ../lib", team, steps...)
			})
		}
	}
}

func TestGitTakesTheUsersSettings(t *testing.T) {
	const first = "git init -qb main; git commit -q --allow-empty -m first\n"
	for name, work := range map[string][]string{
		"filters": {
			first + `mkdir ~/tools; printf '#!/bin/sh\nsed /^OUTPUT/d' >~/tools/strip; chmod +x ~/tools/strip; git config --global filter.strip.clean ~/tools/strip
			mkdir -p ~/.config/git; echo '*.nb filter=strip' >~/.config/git/attributes; echo '*.log' >~/.config/git/ignore`,
			`printf 'code\nOUTPUT\n' | tee a.nb >a.log; git add -A; git commit -m a; test "$(git show HEAD:a.nb)" = code; rm a.nb; git checkout a.nb`,
		},
		"includes": {
			first + `for who in dir branch url local; do git config -f ~/$who user.email $who@example.com; done; git config -f ~/local user.name Local; git config -f ~/local --unset user.email
			git config --global 'includeIf.gitdir:~/[!b]ork/.path' dir; git config --global 'includeIf.onbranch:job/.path' '~/branch'
			git config --global 'includeIf.hasconfig:remote.*.url:https://example.com/**.path' url; git config include.path ../../local`,
			`who() { git commit -q --allow-empty -m a; git log -1 --format='%an %ae' | grep "$1"; }; who 'Local dir@'; git switch -c job/a; who branch@; git remote add a https://example.com/a; who url@`,
		},
		"hooks": {
			first + `mkdir ~/hooks; printf '#!/bin/sh\necho Reviewed >>$1' >~/hooks/commit-msg; chmod +x ~/hooks/*; git config --global core.hooksPath '~/hooks'`,
			"git commit --allow-empty -m a; git log -1 | grep Reviewed",
		},
		"borrowed objects": {
			"git init -qb main ../a; git -C ../a commit -q --allow-empty -m first; git clone -q --shared ../a ../b; git clone -q --shared ../b .",
			"git log; git commit --allow-empty -m a",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			compareGit(t, "--sandbox", work[0], work[1:]...)
		})
	}
}

func TestGitSwitchesAHookThatIsALink(t *testing.T) {
	const branches = `git init -qb main; mkdir tools; printf '#!/bin/sh\necho one\n' >tools/pre-commit; chmod +x tools/*; git add -A; git commit -qm one
		git switch -qc two; echo 'echo two' >>tools/pre-commit; git commit -qam two; git switch -q main; `
	for _, link := range []string{"ln -s ../../tools/pre-commit .git/hooks", "rm -r .git/hooks; ln -s ../tools .git/hooks"} {
		compareGit(t, "--sandbox", branches+link, "git switch two; git commit --allow-empty -am a")
		p := newProject(t, caller{}, branches+link)
		p.confined("--sandbox", "echo 'echo planted' >>.git/hooks/pre-commit", 0, "tools/pre-commit.untrusted")
		p.bare("git diff --exit-code")
		p.stops("--sandbox", "rm -r .git/hooks")
	}
}

func TestGitRefusesAFilterThatCannotRun(t *testing.T) {
	needProgram(t, "git")
	p := newProject(t, caller{}, `git init -q; printf '#!/bin/sh\nsed /^OUTPUT/d' >~/strip; chmod +x ~/strip; git config filter.strip.clean ~/strip
		echo '*.nb filter=strip' >.gitattributes; printf 'code\nOUTPUT\n' >a.nb`)
	p.confined("--sandbox", "git add -A", 128, "clean filter 'strip' failed")
	p.confined("--sandbox --read ../strip", `git add -A; test "$(git show :a.nb)" = code`, 0)
}

func TestGitGetsNoCredential(t *testing.T) {
	needProgram(t, "git")
	eachUser(t, func(t *testing.T, c caller) {
		p := newProject(t, c, `git init -q; git remote add origin https://me:made-up@example.com/a; git config http.https://example.com/.extraHeader made-up
			git config --global url.https://made-up@example.com/.insteadOf ex:; git config --global github.token made-up
			git config -f .git/more credential.helper '!echo password=made-up'; git config include.path more
			git init -q build/_deps/lib; git -C build/_deps/lib remote add origin https://me:made-up@example.com/b; echo build >>.git/info/exclude
			echo .env >../rules; git config core.excludesFile ~/rules; echo made-up | tee .env >.env.production`)
		for _, flags := range []string{"--sandbox", dev, dev + " --overlay try"} {
			p.confined(flags, "git remote get-url origin; git add -A; git ls-files | wc -l", 0, "https://example.com/a\n0\n")
			p.stops(flags, "grep made-up .git/config", "grep made-up .git/more", "grep made-up build/_deps/lib/.git/config", "git config --list | grep made-up", "cat .env")
		}
		p.confined("--sandbox", "git remote rename origin new", 0)
		p.bare("git remote get-url new", "me:made-up@")
	})
}

// A repository that came in an archive has the configuration that its author chose.
func TestGitsSettingsOpenNoOtherFile(t *testing.T) {
	needProgram(t, "git")
	p := newProject(t, caller{}, `git init -q; printf '[client]\nlogin = made-up\n' >~/app.ini; git config include.path ~/app.ini; git config core.excludesFile ~/app.ini`)
	p.stops("--sandbox", "cat ~/app.ini", "git config client.login")
	p.confined("--sandbox", "true", 0, "app.ini", "--read")
	compareGit(t, "--sandbox", "git init -q; echo '*.log' >~/my-ignores; git config core.excludesFile '~/my-ignores'", "touch a.log b; git add -A")
}

func TestGitsScriptsAreProtected(t *testing.T) {
	needProgram(t, "git")
	p := newProject(t, caller{}, `git init -q; mkdir myhooks bin; touch myhooks/a bin/diff x bin/pager bin/ask bin/top
		git config core.hooksPath ':(optional)myhooks'; git config diff.external bin/diff; git config --global alias.x '!./x'; git config pager.log 'bin/pager -R'
		git config core.askpass bin/ask; git config merge.a.driver '"$(git rev-parse --show-toplevel)/bin/top" %A'`)
	p.bare("git config --global commit.gpgSign true")
	p.confined("--sandbox", "git commit --allow-empty -m a", 0, "are not signed")
	p.stops("--sandbox", "echo >>myhooks/a", "echo >>bin/diff", "echo >>x", "echo >>bin/pager", "echo >>bin/ask", "echo >>bin/top")
}

func TestGitOutsideRunsNothingFromInside(t *testing.T) {
	needProgram(t, "git")
	const run = `'touch ~/ran; false'`
	for name, c := range map[string]struct{ plant, told, use string }{
		"a setting":             {"git config core.fsmonitor " + run, "core.fsmonitor", "git status"},
		"a deep repository":     {"git init -q a/b/c/d; git -C a/b/c/d config core.fsmonitor " + run, "a/b/c/d/.git/config", "git -C a/b/c/d commit --allow-empty -m a"},
		"a bare one":            {"git init -q --bare a/b; git -C a/b config alias.up !" + run, "a/b/config", "git -C a/b up || git -C a/b fetch ~/work HEAD"},
		"a pending rebase":      {"git commit -q --allow-empty -m b; ! git rebase -x false -x 'touch ~/ran' HEAD~", "git-rebase-todo", "git rebase --continue"},
		"a submodule's pointer": {"git clone -q . other; git -C other config core.fsmonitor " + run + "; mv other/.git .git/other; echo gitdir: ../.git/other >lib/.git", "other/config", "git status"},
		"a tracked hook":        {"echo 'touch ~/ran' >>hooks/post-commit; git add hooks; git -c core.hooksPath=none commit -qm b", "hooks/post-commit", "git commit --allow-empty -m c"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const setUp = "git init -q; mkdir hooks; echo '#!/bin/sh' >hooks/post-commit; chmod +x hooks/*; git config core.hooksPath hooks; git add -A; git commit -qm first\n" +
				"git -c protocol.file.allow=always submodule -q add ~/work lib; git commit -qm lib\n"
			newProject(t, caller{}, setUp+c.plant+"\n"+c.use+"; test -e ~/ran")
			p := newProject(t, caller{}, setUp)
			p.confined("--sandbox", c.plant, 0, c.told, ".untrusted")
			p.bare(c.use + "; test ! -e ~/ran")
		})
	}
}

func TestGitConfigurationFollowsAJob(t *testing.T) {
	needProgram(t, "git")
	p := newProject(t, caller{}, "git init -q; $CONTAIN start --name job --empty --sandbox")
	defer p.contain("stop job", 0)
	p.contain("exec job -- git remote add inside https://example.com/a", 0)
	p.bare("git remote get-url inside; git remote add outside https://made-up@example.com/b")
	p.contain("exec job -- git remote get-url outside", 0, "https://example.com/b")
	p.contain("exec job -- git config core.fsmonitor ./x", 0, "core.fsmonitor")
	p.bare("! git config core.fsmonitor")
	// What the user commits between two commands is trusted.
	p.bare("git commit -q --allow-empty -m first; git switch -qc theirs; echo {} >.mcp.json; git add -A; git commit -qm theirs; git switch -q -")
	p.contain("exec job -- git switch theirs", 0)
	p.bare("test -e .mcp.json")
}

// The script does what husky does at each npm install.
func TestHuskyWorksInside(t *testing.T) {
	needProgram(t, "git")
	const install = `mkdir -p .husky/_; echo '*' >.husky/_/.gitignore; printf '#!/bin/sh\nsh .husky/pre-commit\n' >.husky/_/pre-commit; chmod +x .husky/_/pre-commit; git config core.hooksPath .husky/_; `
	const commit = "git commit -q --allow-empty -m a"
	p := newProject(t, caller{}, "git init -q; mkdir .husky; echo 'echo hook ran' >.husky/pre-commit; git add -A; git commit -qm first")
	p.confined(dev, install+commit, 0, "hook ran", "core.hookspath")
	p.bare(`test -z "$(` + commit + ` 2>&1)"; ` + install)
	if output := p.confined(dev, commit+"; "+install+"echo 'echo planted' >>.husky/_/pre-commit", 0, "hook ran"); strings.Contains(output, "contain:") {
		t.Errorf("got %s", output)
	}
	p.bare(`test "$(` + commit + ` 2>&1)" = 'hook ran'`)
}

func TestGitAddsAllButHiddenFiles(t *testing.T) {
	needProgram(t, "git")
	const (
		files = "mkdir app; echo made-up | tee .env >app/.env; touch app/a app/a.log; echo '*.log' >~/ignores; git config --global core.excludesFile '~/ignores'"
		add   = "git add -A; git ls-files"
	)
	for _, flags := range []string{"--sandbox", layered} {
		t.Run("in a new repository, "+flags, func(t *testing.T) {
			p := newProject(t, caller{}, files)
			wantText(t, p.confined(flags, "cd app; git init -q; "+add+"; rm -rf .git; cd ..; git init -q; "+add, 0), "a\napp/a\n")
		})
		for name, c := range map[string]struct{ before, inside string }{
			"no repository":       {":", "git init -q"},
			"a repository":        {"git init -q", ":"},
			"one that ignores it": {"git init -q; echo .env >.git/info/exclude", ":"},
		} {
			t.Run("hidden later, in "+name+", "+flags, func(t *testing.T) {
				p := newProject(t, caller{}, files+"; "+c.before)
				p.contain("start --empty --name session "+flags, 0)
				t.Cleanup(func() { p.contain("stop session", 0) })
				for _, secret := range []string{"first.env", "app/second.env"} {
					p.bare("echo made-up >" + secret)
					wantText(t, p.bare("$CONTAIN exec session -- sh -ec '! grep -qs made-up "+secret+" || exit 1; "+c.inside+"; "+add+"'"), "app/a\n")
				}
				p.bare("! grep -s first.env .git/info/exclude")
			})
		}
	}
}
