package named_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/internal/test/testbed/tty"
	"github.com/contain/contain/named"
	"github.com/contain/contain/report"
)

// newDeveloper is a user who works in the observed directory.
func newDeveloper(t *testing.T) *user {
	u := newUser(t)
	u.in(u.Dir)
	return u
}

// awaitLog waits until the log of web has text that many times, and returns the log.
func (u *user) awaitLog(t *testing.T, text string, times int) (log string) {
	t.Helper()
	testbed.Await(t, fmt.Sprintf("%q in the log %d times", text, times), func() bool {
		log = u.ok("logs", "web")
		return strings.Count(log, text) >= times
	})
	return log
}

func (u *user) save(t *testing.T, name, text string) {
	t.Helper()
	testbed.Check(t, os.MkdirAll(filepath.Dir(u.Path(name)), 0o755))
	testbed.Check(t, os.WriteFile(u.Path(name), []byte(text), 0o644))
}

func TestRestartPolicies(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		policy, script string
		runs, status   int
		reason         report.Reason
	}{
		{"no", "exit 3", 1, 3, report.Exit},
		{"on-failure", "[ $(wc -l <runs) = 3 ]", 3, 0, report.Exit},
		{"on-failure", "echo 'no database' >&2; exit 3", 6, 3, report.Exit},
		{"on-failure", "kill -SEGV $$", 6, 139, report.Signal},
		{"always", "true", 6, 0, report.Exit},
	} {
		t.Run(c.policy+" "+c.script, func(t *testing.T) {
			t.Parallel()
			u := newDeveloper(t)
			u.ok("start", "--name", "web", "--restart", c.policy, "--", "sh", "-c", "ulimit -c 0; echo run >>runs; "+c.script)
			u.wantEnding("web", c.status, c.reason)
			log := u.ok("logs", "web")
			if runs := strings.Count(testbed.Read(t, u.Path("runs")), "run"); runs != c.runs || strings.Contains(log, "giving up") != (runs == 6) {
				t.Errorf("it ran %d times, with the log %q", runs, log)
			}
		})
	}
}

func TestOldTreeIsGoneBeforeARestart(t *testing.T) {
	t.Parallel()
	const script = `trap 'echo polite; exit' INT; trap 'echo reloaded' HUP
flock -n lock true || echo overlap
setsid -f flock lock sh -c 'trap "" INT; echo up; exec sleep 100'; while :; do sleep 0.05; done`
	for _, flags := range []string{"--backend auto", "--backend subreaper", "--sandbox"} {
		t.Run(flags, func(t *testing.T) {
			t.Parallel()
			if flags == "--sandbox" {
				testbed.NeedSandbox(t)
			}
			u := newDeveloper(t)
			u.ok(append(strings.Fields("start --name web --restart always --stop-signal INT --grace 300ms --ready-log up "+flags), "--", "sh", "-c", script)...)
			u.ok("signal", "web", "HUP")
			u.awaitLog(t, "reloaded", 1)
			u.ok("signal", "web", "USR1") // of which it dies
			log := u.awaitLog(t, "up\n", 2)
			w := u.inspect("web")
			for _, p := range w.Processes {
				if p.Name == "flock" || p.Name == "contain-service" {
					u.Watch(p.Name+strconv.Itoa(p.PID), p.PID)
				}
			}
			if strings.Contains(log, "overlap") || !strings.Contains(log, "the command died of SIGUSR1; starting it again") || w.State != named.Running || w.Command[0] != "sh" {
				t.Errorf("%+v has the log %q", w, log)
			}
			u.ok("stop", "web")
			u.AssertGone()
			if log = u.ok("logs", "web"); strings.Count(log, "polite") != 1 || strings.Count(log, "up\n") != 2 {
				t.Errorf("the log is %q", log)
			}
		})
	}
}

func TestWatch(t *testing.T) {
	t.Parallel()
	u := newDeveloper(t)
	testbed.Check(t, exec.Command("git", "init", "-q", u.Dir).Run())
	for name, text := range map[string]string{".gitignore": "built/\n*.gen.js\nlocal.conf\n", "src/a.js": "", "src/built/b.js": "", "local.conf": ""} {
		u.save(t, name, text)
	}
	u.ok("start", "--name", "web", "--watch", "src/**/*.js", "--watch", "local.conf", "--ready-log", "began", "--",
		"sh", "-c", "echo began; [ ! -s src/a.js ] || exit 1; exec sleep 100")
	runs := 1
	for _, step := range []struct{ script, blamed string }{
		// The first four do not count, or they would be blamed.
		{"touch src/a.gen.js src/built/b.js src/a.txt src/.#a.js; touch src/z.js", "src/z.js"},
		{"touch src/draft; mv src/draft src/a.js", "src/a.js"},
		{"mkdir -p src/new/deep; touch src/new/deep/c.js", "src/new/deep/c.js"},
		{"echo >src/new/deep/c.js", "src/new/deep/c.js"},
		{"mv src/new away", "src/new"},
		{"echo >away/deep/c.js; touch src/z.js", "src/z.js"},
		{"echo >draft; mv draft local.conf", "local.conf"},
		{"seq -f src/many%g.js 300 | xargs touch", "src/many1.js"},
		{"echo broken >src/a.js", "src/a.js"},
		{": >src/a.js", "src/a.js"},
	} {
		if step.script == ": >src/a.js" {
			u.awaitLog(t, "exited with status 1; waiting for a change", 1)
		}
		edit := exec.Command("sh", "-c", step.script)
		edit.Dir = u.Dir
		testbed.Check(t, edit.Run())
		runs++
		log := u.awaitLog(t, "began", runs)
		if last := log[strings.LastIndex(log, "because"):]; strings.Count(log, "because") != runs-1 || !strings.Contains(last, u.Path(step.blamed)+" has changed") {
			t.Fatalf("after %q the log is %q", step.script, log)
		}
	}
	u.ok("stop", "web")
	u.want(125, strings.Fields("start --name web --watch absent/* -- true"), "--watch", "absent")
	u.want(125, strings.Fields("start --name web --empty --restart always"), "has a command")
	u.want(127, strings.Fields("start --name web --restart always -- ./absent"))
}

func TestServiceFailsForLeftovers(t *testing.T) {
	t.Parallel()
	u := newDeveloper(t)
	u.ok("start", "--name", "web", "--restart", "on-failure", "--leftovers", "fail", "--linger", "0", "--", "sh", "-c", "sleep 100 &")
	u.want(123, []string{"wait", "web"})
	if log := u.ok("logs", "web"); strings.Count(log, "the command left behind") != 6 {
		t.Errorf("the log is %q", log)
	}
}

func TestRestartReadsAnEnvFileAsAStartDoes(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.in(u.Dir, "PASSED=flag", "LIST=a", "SHADOWED=inherited")
	u.save(t, "env", "PASSED=file\nLIST=$LIST:b\nSHADOWED=file\nGONE=file")
	u.ok("start", "--name", "web", "--env-file", "env", "--env", "PASSED", "--ready-log", "flag|file", "--",
		"sh", "-c", `echo "$PASSED $LIST $SHADOWED ${GONE-unset}"; exec sleep 100`)
	u.in("/")
	u.ok("restart", "web")
	u.save(t, "env", "PASSED=file\nLIST=$LIST:b")
	u.ok("restart", "web")
	if log := u.ok("logs", "web"); log != "flag a:b file file\nflag a:b file file\nflag a:b inherited unset\n" {
		t.Errorf("the log is %q", log)
	}
	u.ok("start", "--name", "piped", "--env-file", "/dev/stdin", "--", "sleep", "100")
	u.want(125, []string{"restart", "piped"}, "a descriptor", "--env-file")
}

func TestEnvFile(t *testing.T) {
	t.Parallel()
	u := newDeveloper(t)
	u.save(t, "env", "\ufeff# comment\r\nexport A='made up'\r\nB=file\r\nC=\"two\\nlines\"")
	u.ok("start", "--name", "web", "--env", "B=flag", "--env-file", "env", "--ready-log", "lines", "--", "sh", "-c", `echo "${A#made}|$B|$C"; exec sleep 100`)
	if found, _ := exec.Command("grep", "-rl", "made.up", u.state).Output(); len(found) > 0 {
		t.Errorf("a value is stored in %s", found)
	}
	for _, stop := range []bool{false, true} {
		u.save(t, "env", fmt.Sprintf("A=%t\nB=file\nC=lines\n", stop))
		if stop {
			u.ok("stop", "web")
		}
		u.ok("restart", "web")
	}
	if log := u.ok("logs", "web"); strings.TrimSpace(log) != strings.TrimSpace(" up|flag|two\nlines\nfalse|flag|lines\ntrue|flag|lines") {
		t.Errorf("the log is %q", log)
	}
	u.save(t, "env", `A="say \"hi\""`+"\rB=${CONTAIN_STATE_DIR}/$A\nC='$D'")
	if got, want := u.ok("run", "--env-file", "env", "sh", "-c", `echo "$B $C ${D-unset}"`), u.state+`/say "hi" $D unset`; strings.TrimSpace(got) != want {
		t.Errorf("got %q, want %q", got, want)
	}
	u.save(t, "env", "PATH=$PATH:/more")
	u.want(125, []string{"run", "--clear-env", "--env-file", "env", "true"}, "PATH adds to the caller's")
	for text, want := range map[string]string{"A=pass$WORD": "single quotes", "A=1\nB='made up\nC=2\n": "env:2:", "A=1\n\nmade up\n": "env:3:", "A\x00=\x001\x00": "UTF-8", strings.Repeat("A=1\n", 40000): "128 KiB"} {
		u.save(t, "env", text)
		if got := u.want(125, []string{"restart", "web"}, want); strings.Contains(got.stderr, "made up") {
			t.Errorf("the error quotes the file: %s", got.stderr)
		}
	}
	u.wantState("web", named.Running)
}

func TestAttach(t *testing.T) {
	t.Parallel()
	const debugger = `trap 'echo interrupted' INT; echo earlier; while :; do read -r line && echo "got $line at $(stty size)"; done`
	for _, flags := range []string{"--restart no", "--restart always", "--sandbox"} {
		if flags == "--sandbox" {
			testbed.NeedSandbox(t)
		}
		u := newDeveloper(t)
		u.ok(append(strings.Fields("start --name web --pty --ready-log earlier "+flags), "--", "sh", "-c", debugger)...)
		term := tty.Start(t, u.command("attach", "web"), 31, 97)
		term.See("earlier")
		term.Enter("step\r", "got step at 31 97")
		term.Enter("\x03", "interrupted")
		term.Press("\x1d")
		if status := term.Wait(); status != 0 {
			t.Errorf("%s: leaving gives %d", flags, status)
		}
		piped := u.command("attach", "web")
		piped.Stdin = strings.NewReader("continue\n")
		testbed.Check(t, piped.Run())
		if log := u.awaitLog(t, "got continue", 1); strings.Count(log, "interrupted") != 1 {
			t.Errorf("%s: the log is %q", flags, log)
		}
		u.ok("stop", "web")
		u.want(125, []string{"attach", "web"}, "not running")
		u.ok("start", "--name", "web", "--", "sleep", "100")
		u.want(125, []string{"attach", "web"}, "--pty")
	}
}
