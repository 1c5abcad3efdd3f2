package sandbox_test

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

// firstCommit makes a repository with one commit, of all that is there.
const firstCommit = "git init -q; touch file; git add -A; git commit -qm first\n"

// put makes each file, with its directories.
const put = `put() { text=$1; shift; for f; do mkdir -p "$(dirname "$f")"; printf '%b\n' "$text" >"$f"; done; }` + "\n"

// newJob starts a sandboxed job, in which the scripts that p runs bare can use "inside SCRIPT".
func newJob(p *project, flags string) (prelude string) {
	p.t.Helper()
	p.bare("$CONTAIN start --name job --timeout 2m --report ../report --sandbox " + flags)
	p.t.Cleanup(func() { _ = p.in(p.command(p.dir, testbed.Contain(p.t), "stop", "--kill", "job")).Run() })
	return put + `inside() { $CONTAIN exec job -- sh -ec "$1"; }; refused() { sh -ec "$1" >/dev/null; if inside "$1"; then echo "allowed: $1"; exit 1; fi; }` + "\n"
}

func TestEverySandboxProtects(t *testing.T) {
	needProgram(t, "git")
	for _, flags := range []string{"--sandbox", "--policy ../policy.toml", dev} {
		p := newProject(t, caller{}, put+firstCommit+`put 'timeout = "1m"' ../policy.toml; put made-up .env .config/mise.toml lefthook.yaml lefthook-local.yml opencode.jsonc a/b/c/.roo/mcp.json`)
		p.env = append(p.env, "API_KEY=made-up")
		p.stops(flags, `test -n "$API_KEY"`, "cat .env", "touch .git/hooks/new", "echo >>.config/mise.toml", "echo >>lefthook.yaml",
			"echo >>lefthook-local.yml", "echo >>opencode.jsonc", "echo >>a/b/c/.roo/mcp.json", "mv a moved")
	}
	t.Setenv("API_KEY", "made-up")
	cmd := contain.Command("/bin/sh", "-c", `echo "<$API_KEY>"`)
	cmd.Dir, cmd.Sandbox = testbed.Dir(t), &contain.Sandbox{}
	if out, err := cmd.Output(); string(out) != "<>\n" {
		t.Errorf("the library's sandbox printed %q: %v", out, err)
	}
}

func TestHomeAndCredentialsMustBeNamed(t *testing.T) {
	p := newProject(t, caller{}, put+`put 'BEGIN PRIVATE KEY' ../.ssh/id_ed25519 ../key.pem; put hosts ../.ssh/known_hosts ../notes`)
	p.stops("--sandbox --read ..", "cat ../.ssh/id_ed25519")
	p.stops("--sandbox --read .. --read ../.ssh/known_hosts", "cat ../.ssh/known_hosts ../.ssh/id_ed25519")
	p.confined("--sandbox --read .. --read ../.ssh/known_hosts", "cat ../.ssh/known_hosts", 0)
	p.confined("--sandbox --read ../.ssh", "cat ../.ssh/id_ed25519", 0)

	p.env = append(p.env, "API_KEY=made-up")
	output := p.confined("--sandbox --explain", "cat ../.ssh/id_ed25519 ../key.pem ../notes", 1, "refused to read "+p.home+"/.ssh/id_ed25519\n", "/key.pem\n", "--read "+p.home+"/notes", "API_KEY")
	if strings.Contains(output, "made-up") {
		t.Errorf("a variable's value was shown:\n%s", output)
	}

	p.dir = p.home
	p.confined("--sandbox", "true", 125, "the home directory", "--write")
	p.stops("--sandbox --write .", "cat .ssh/known_hosts")
	p.dir = p.home + "/.ssh"
	p.confined(dev, "true", 125, "holds credentials")
}

func TestMachineIsNotShown(t *testing.T) {
	eachCaller(t, func(t *testing.T, c caller) {
		p, flags := newProject(t, c, ""), "--sandbox --waive "+strings.Join(append(c.lacks(), "terminal"), ",")
		if _, err := os.Stat("/etc/shadow"); err == nil && c.root {
			p.stops(flags, "cat /etc/shadow >/dev/null")
			p.confined(flags+" --read /etc/shadow", "cat /etc/shadow >/dev/null", 0)
		}
		p.confined(flags, "ls /etc; cat /etc/passwd", 0)
		if c.without == "" {
			p.confined(flags, `test "$(ls -d /sys/class/net/*/ifindex | xargs -n1 dirname | xargs -n1 basename | sort)" = "$(sed -n 's/:.*//p' /proc/net/dev | tr -d ' ' | sort)"; cat /sys/devices/system/cpu/online`, 0)
		}
	})
}

func TestMachinesRegistrySettingsLoseTheirTokens(t *testing.T) {
	testbed.NeedMounts(t)
	p := newProject(t, caller{root: true}, "")
	p.bare(`unshare --mount sh -ec 'mount -t tmpfs none /usr/local; mkdir /usr/local/etc
		printf "registry=https://r.test/\n//r.test/:_authToken=made-up\n" >/usr/local/etc/npmrc; grep -q made-up /usr/local/etc/npmrc
		test "$($CONTAIN run --sandbox cat /usr/local/etc/npmrc)" = registry=https://r.test/'`)
}

func TestSecretsAtAnyDepth(t *testing.T) {
	needProgram(t, "git")
	named := strings.Fields(`packages/svc/api/.env .netrc .dev.vars prod.env infra/terraform.tfstate config/master.key .claude/settings.local.json .env.production dist/a/.env`)
	const open = "tracked/.env edited/.env .env.example certs/ca.pem node_modules/p/test/key.pem .venv/lib/site-packages/p/.env"
	p := newProject(t, caller{}, put+"put public tracked/.env edited/.env\n"+firstCommit+"put made-up "+strings.Join(named, " ")+`
		put 'BEGIN PRIVATE KEY made-up' a/b/c/d/tls.pem node_modules/p/test/key.pem .venv/lib/site-packages/p/.env .env.example
		put 'BEGIN CERTIFICATE' certs/ca.pem; put more edited/.env; put prod.env ../ignored; git config core.excludesFile "$HOME/ignored"
		put 'registry=https://me:made-up@r.test/\n//r.test/:_authToken=made-up\nignore-scripts=true' a/.npmrc`)
	var acts []string
	for _, name := range append(named, "a/b/c/d/tls.pem", "a/.npmrc") {
		acts = append(acts, "grep made-up "+name)
	}
	p.stops("--sandbox", acts...)
	p.confined("--sandbox", "cat "+open+" a/.npmrc", 0, "registry=https://r.test/\nignore-scripts=true\n")
	p.confined("--sandbox --read a/.npmrc", "grep made-up a/.npmrc", 0)

	// Neither Git's help nor an earlier run gives one away, and none is lost.
	p.confined("--sandbox", "git add -A; ! git diff --cached --name-only | grep -e '^prod.env' -e '^.env.production'", 0)
	p.confined("--sandbox", `git update-index --add --cacheinfo "100644,$(git hash-object -w file),prod.env"; git clean -fdxq || true`, 0)
	p.stops("--sandbox", acts[:len(named)]...)
}

func TestStagingALinkGivesNoSecretAway(t *testing.T) {
	needProgram(t, "git")
	p := newProject(t, caller{}, put+firstCommit+"put made-up config/development; ln -s config/development .env")
	p.confined("--sandbox", "git add -f .env", 0)
	p.stops("--sandbox", "cat .env", "cat config/development")
}

func TestProtectionOutlastsAnEditor(t *testing.T) {
	needProgram(t, "git")
	eachUser(t, func(t *testing.T, c caller) {
		p := newProject(t, c, put+firstCommit+`put made-up .env .mcp.json; put '_authToken=made-up\na=1' .npmrc; put 1 Makefile`)
		job := newJob(p, "--empty --deny-write Makefile")
		p.bare(job + `inside true; sed -i s/1/2/ .env .mcp.json .npmrc Makefile; git remote add origin https://me:made-up@git.test/r
			put made-up new/deep/.env dist/.env .vscode/tasks.json; git init -q new/clone
			refused 'cat .env'; refused 'echo >>.mcp.json'; refused 'grep made-up .npmrc'; refused 'grep made-up .git/config'; refused 'echo >>Makefile'
			refused 'cat new/deep/.env'; refused 'cat dist/.env'; refused 'echo >>.vscode/tasks.json'; refused 'touch new/clone/.git/hooks/x'
			refused 'mv new other; mv other new'; inside 'grep a=2 .npmrc; echo A=1 >own.env'; inside 'cat own.env'
			$CONTAIN exec --leftovers keep job -- sh -c 'while :; do sleep 0.01; done >/dev/null 2>&1 &'; put made-up late.env; refused 'cat late.env'
			$CONTAIN stop job; cat .vscode/tasks.json`)
		if got := testbed.ReadReport(t, p.home+"/report").Sandbox; got.Unprotected != nil {
			t.Errorf("work outside was reported: %v", got.Unprotected)
		}
	})
}

// No command begins here, so only inotify can tell the guard.
func TestGuardActsDuringACommand(t *testing.T) {
	p := newProject(t, caller{}, "echo old >.env; mkfifo inside outside")
	p.bare(`(read _ <inside; sed -i s/old/new/ .env; cat .env; echo >outside) &
		$CONTAIN run --timeout 30s --sandbox sh -ec 'echo >inside; read _ <outside
			while cat .env >/dev/null 2>&1; do sleep 0.01; done
			echo planted >.mcp.json; while test -e .mcp.json; do sleep 0.01; done'`, "new\n", ".mcp.json.untrusted")
}

// The command has run since the guard's last look, as an agent that waits for its user has.
func TestSecretMadeOutsideDuringACommandIsHidden(t *testing.T) {
	if _, err := os.Stat("/proc/self/sched"); err != nil {
		testbed.Skip(t, "needs a kernel that says when a thread last ran")
	}
	eachUser(t, func(t *testing.T, c caller) {
		p := newProject(t, c, "mkfifo ask answer")
		p.bare(`$CONTAIN run --events ../events --timeout 1m --sandbox sh -c 'exec <ask >answer; while read act; do sh -c "$act"; echo $?; done' &
			exec 3>ask 4<answer
			inside() { echo "$1" >&3; read status <&4; return $status; }
			await() { timeout 30 sh -c "until $1; do sleep 0.05; done"; }
			inside 'echo A=1 >own.env'; await 'grep -q started ../events'
			leader=/proc/$(sed -n '1s/.*"pid":\([0-9]*\).*/\1/p' ../events)
			await "echo made-up >first.env; grep -q first.env $leader/mountinfo"
			for name in second third; do
				sleep 0.5 # or the guard's next look may come after the command has run, and settle it
				inside true; await "grep -q 'State:.S' $leader/status"
				sleep 0.1 # what is made in the same instant could be the command's
				echo made-up >$name.env; await "grep -q $name.env $leader/mountinfo"
				if inside "cat $name.env"; then exit 1; fi
			done
			inside 'grep -q A=1 own.env'; exec 3>&-; wait $!`)
	})
}

func TestWhatToolsObeyIsSetAside(t *testing.T) {
	needProgram(t, "git")
	p := newProject(t, caller{}, put+"put mine .zed/settings.json .cursor/rules\n"+firstCommit)
	planted := strings.Fields(".claude/settings.json .mcp.json .vscode/tasks.json a/b/c/.envrc dist/.mcp.json .zed/settings.json .idea/closed")
	p.confined("--sandbox --report ../report", put+"put planted "+strings.Join(planted, " ")+`; ln -s a .config; chmod 111 .idea; chmod 555 .claude; rm .cursor/rules`, 0, "set aside", "put back")
	p.bare("chmod 755 .idea .claude; test ! -e .config; ! grep -s planted " + strings.Join(planted, " ") + "\ngit diff --exit-code")
	found := testbed.ReadReport(t, p.home+"/report").Sandbox.Unprotected
	for _, u := range found {
		p.bare(u.Restore)
	}
	if got := p.bare("cat " + strings.Join(planted, " ")); got != strings.Repeat("planted\n", len(planted)) || len(found) != len(planted)+2 {
		t.Errorf("%v brought back %q", found, got)
	}
}

func TestEachCommandIsToldWhatWasSetAside(t *testing.T) {
	p := newProject(t, caller{}, "")
	job := newJob(p, "--empty")
	p.bare(job+`inside 'echo 1 >.mcp.json'; test ! -e .mcp.json; test -z "$(inside true 2>&1)"`, "if you trust it: mv ")
	p.bare(job+`$CONTAIN exec --json job -- sh -c 'echo 2 >.mcp.json' 2>/dev/null; cat .mcp.json.untrusted .mcp.json.untrusted.1`, `"set_aside"`, `"restore"`, "1\n2\n")
	// What a server writes between two commands is told to the second.
	p.bare(job+`mkfifo go; $CONTAIN exec --leftovers keep job -- sh -c '(read _ <go; echo 3 >.envrc) >/dev/null 2>&1 &'; echo >go
		timeout 30 sh -c 'until test -e .envrc.untrusted; do sleep 0.01; done'; inside true; test -z "$(inside true 2>&1)"`, ".envrc.untrusted")
}

func TestOrdinaryWorkTripsNothing(t *testing.T) {
	needProgram(t, "git")
	p := newProject(t, caller{}, put+"put A=1 .env.example; put 1 .vscode/settings.json\n"+firstCommit+"git switch -qc side; put 2 .vscode/settings.json .vscode/tasks.json; git add -A; git commit -qm side; git switch -q -")
	output := p.confined("--sandbox", put+`put x node_modules/p/.vscode/settings.json node_modules/p/.env vendor/p/.gitmodules .go/pkg/mod/p@v1.0.0/.envrc; cp .env.example .env
		put x tmp/fixture/.mcp.json; git switch -q side; git init -q own; cat .env tmp/fixture/.mcp.json; rm -r tmp`, 0)
	p.bare("git diff --exit-code")
	if output != "A=1\nx\n" {
		t.Errorf("got %q", output)
	}
}

func TestSettingsMoveWithTheirPackage(t *testing.T) {
	needProgram(t, "git")
	p := newProject(t, caller{}, put+"put ours a/.vscode/tasks.json\n"+firstCommit)
	p.confined("--sandbox", "git mv a b; git commit -qm moved; cp -r b/.vscode .", 0, p.dir+"/.vscode/tasks.json.untrusted")
	p.bare("git diff --exit-code")
}

func TestABuildsCopyOfATrackedFileIsNoSecret(t *testing.T) {
	needProgram(t, "git")
	p := newProject(t, caller{}, put+"put public src/test.p12\n"+firstCommit+"put public target/test.p12; put made-up dist/test.p12")
	p.confined("--sandbox", "cat target/test.p12; rm -r target", 0)
	p.stops("--sandbox", "cat dist/test.p12")
}

func TestAPulledSettingStaysUntilTheCommandEnds(t *testing.T) {
	needProgram(t, "git")
	p := newProject(t, caller{}, put+"put old .vscode/settings.json\n"+firstCommit+`git clone -q . ../mate; git remote add origin ../mate
		cd ../mate; put new .vscode/settings.json; git commit -qam theirs`)
	// Once the planted file has gone, the guard has judged the pulled one too.
	p.confined("--sandbox --read ../mate", `git pull -q origin HEAD; echo planted >.mcp.json; while test -e .mcp.json; do sleep 0.01; done
		echo mine >file; git commit -qam mine`, 0, "git commit -a would now undo")
	p.bare("git show HEAD:.vscode/settings.json; cat .vscode/settings.json .vscode/settings.json.untrusted", "new\nold\nnew\n")
}

func TestRootLeavesNothingInAUsersRepository(t *testing.T) {
	needProgram(t, "git")
	testbed.NeedRoot(t)
	p := newProject(t, caller{}, firstCommit)
	p.root = true
	p.confined("--sandbox", "cat file", 0)
	p.bare(`test -z "$(find . -user root)"`)
}

func TestDoctorLeavesOthersFilesAlone(t *testing.T) {
	needProgram(t, "git")
	p := newProject(t, caller{}, firstCommit)
	p.bare(`before=$(find .); TMPDIR=$PWD $CONTAIN doctor; test "$(find .)" = "$before"`, "sandbox")
}

func TestRepositoriesMadeInsideAreDisarmed(t *testing.T) {
	needProgram(t, "git")
	p := newProject(t, caller{}, "")
	const repositories = "a/b/c/d node_modules/p/r target/r bare.git"
	p.confined("--sandbox", "for r in "+repositories+`; do git init -q $(test $r != bare.git || echo --bare) $r; git -C $r config core.fsmonitor ./x; git -C $r config user.name Kept; done`, 0, "core.fsmonitor")
	p.bare("for r in " + repositories + `; do test -z "$(git -C $r config core.fsmonitor)"; test "$(git -C $r config user.name)" = Kept; done`)
}

func TestHistoryCanBeHadBack(t *testing.T) {
	needProgram(t, "git")
	p := newProject(t, caller{}, firstCommit+"git gc -q; git switch -qc side; echo 2 >file; git commit -qam second; git tag v; git stash -q")
	const state = "git fsck 2>&1; git status -sb; git log --all --format='%H %d'"
	before := p.bare(state)
	p.confined("--sandbox --report ../report", "rm -rf .git 2>/dev/null || true", 0, "to bring it back")
	p.confined("--sandbox", "rm -rf .git 2>/dev/null || ! git log", 0)
	for _, u := range testbed.ReadReport(t, p.home+"/report").Sandbox.Unprotected {
		p.bare(u.Restore)
	}
	if after := p.bare(state); after != before {
		t.Errorf("before:\n%s\nafter:\n%s", before, after)
	}
}

// guardOf returns the guard whose sibling, the sandbox's init, is in the workspace.
func guardOf(t testing.TB, workspace string) (pid int) {
	testbed.Await(t, "the guard", func() bool {
		entries, _ := os.ReadDir("/proc")
		for _, entry := range entries {
			if name, _ := os.ReadFile("/proc/" + entry.Name() + "/cmdline"); !strings.HasPrefix(string(name), "contain-guard") {
				continue
			}
			guard, _ := strconv.Atoi(entry.Name())
			supervisor, _ := strconv.Atoi(strings.TrimSpace(string(procfs.Status(guard, "PPid"))))
			for _, sibling := range procfs.Children(supervisor) {
				if dir, _ := os.Readlink("/proc/" + strconv.Itoa(sibling) + "/cwd"); dir == workspace && supervisor > 1 {
					pid = guard
				}
			}
		}
		return pid != 0
	})
	return pid
}

func TestSandboxEndsWithItsGuard(t *testing.T) {
	p := newProject(t, caller{}, "")
	newJob(p, "-- sh -c 'mkdir new; echo planted >new/.mcp.json; touch ready; exec sleep 100'")
	testbed.Await(t, "the file", func() bool {
		_, err := os.Stat(p.dir + "/ready")
		return err == nil
	})
	testbed.Observe(t).Watch("the guard", guardOf(t, p.dir)).Kill()
	p.contain("wait job", 125, "lost its guard of protected paths: it died of SIGKILL", ".mcp.json.untrusted")
	if r := testbed.ReadReport(t, p.home+"/report"); r.Reason != report.HelperLost {
		t.Errorf("got %+v", r)
	}
}
