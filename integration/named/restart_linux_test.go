package named_test

import (
	"bytes"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/named"
	"github.com/contain/contain/report"
)

// in has the user's later commands run in dir, with those further variables.
func (u *user) in(dir string, env ...string) {
	u.t.Cleanup(func() { u.as = func(cmd *exec.Cmd) *exec.Cmd { return cmd } }) // dir may be gone by the last stop
	u.env = append([]string{"CONTAIN_STATE_DIR=" + u.state}, env...)
	u.as = func(cmd *exec.Cmd) *exec.Cmd {
		cmd.Dir = dir
		return cmd
	}
}

func write(t *testing.T, name, text string) {
	t.Helper()
	testbed.Check(t, os.MkdirAll(filepath.Dir(name), 0o755))
	testbed.WriteProgram(t, name, []byte(text))
}

func TestRestartKeepsEverySettingFromAnyDirectory(t *testing.T) {
	t.Parallel()
	testbed.NeedSandbox(t)
	u, dir := newUser(t), filepath.Join(testbed.Dir(t), "app[1]\xe9")
	write(t, dir+"/cl\xe9.txt", "secret")
	write(t, dir+"/hook.sh", "#!/bin/sh\necho hooked")
	u.in(dir)
	u.ok("start", "--name", "web", "--sandbox", "--hide", "cl\xe9.txt", "--before-stop", "./hook.sh", "--timeout", "1s", "--env", "A=\xff",
		"--", "sh", "-c", `cat cl*.txt 2>/dev/null; echo "$A$0"; exec sleep 100`, "\xfe")
	u.want(124, []string{"wait", "web"})
	u.in("/")
	u.ok("restart", "web")
	u.want(124, []string{"wait", "web"})
	if log := u.ok("logs", "web"); log != strings.Repeat("\xff\xfe\nhooked\n", 2) {
		t.Errorf("the log is %q", log)
	}
}

func TestRestartThatCannotStartStopsNothing(t *testing.T) {
	t.Parallel()
	testbed.NeedSandbox(t)
	for gone, says := range map[string]string{"data": "cannot let the sandbox read", "app/serve": "cannot run", "app": "chdir", "out": "cannot write", "src": "--watch"} {
		u, dir := newUser(t), testbed.Dir(t)
		write(t, dir+"/app/serve", "#!/bin/sh\nexec sleep 100")
		write(t, dir+"/data/file", "")
		write(t, dir+"/out/file", "")
		write(t, dir+"/src/file", "")
		u.in(dir + "/app")
		flags := []string{"start", "--name", "web", "--sandbox", "--read", dir + "/data", "--report", dir + "/out/report"}
		if gone == "src" {
			flags = append(flags, "--read", dir, "--watch", dir+"/src/*.go")
		}
		u.ok(append(flags, "--", "./serve")...)
		before := u.Watch("the server", *u.inspect("web").PID)
		u.in("/")
		testbed.Check(t, os.Rename(dir+"/"+gone, dir+"/moved"))
		if got := u.try("restart", "web"); got.status == 0 || !strings.Contains(got.stderr, says) || before.Exited() {
			t.Errorf("without %s: %+v", gone, got)
		}
		testbed.Check(t, os.Rename(dir+"/moved", dir+"/"+gone))
		u.ok("restart", "web")
		u.AssertGone()
	}
}

func TestRestartAfterACrashTakesTheCallersVariables(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.in("/", "INHERITED=first-secret", "PASSED=second-secret", "DROPPED=x")
	u.ok("start", "--name", "web", "--env", "TYPED=typed", "--env", "PASSED", "--env", "NEVER_SET", "--unset-env", "DROP*",
		"--", "sh", "-c", `echo "$INHERITED $PASSED $TYPED $DROPPED" | tr a-z A-Z; exit 3`)
	u.want(3, []string{"wait", "web"})
	testbed.Check(t, filepath.WalkDir(u.state, func(path string, _ fs.DirEntry, err error) error {
		if stored, _ := os.ReadFile(path); bytes.Contains(stored, []byte("-secret")) {
			t.Errorf("%s has a variable's value: %s", path, stored)
		}
		return err
	}))
	u.in("/", "INHERITED=a", "DROPPED=x")
	u.want(125, []string{"restart", "web"}, "PASSED")
	u.in("/", "INHERITED=a", "PASSED=b", "DROPPED=x")
	for range 2 {
		u.ok("restart", "web")
		u.want(3, []string{"wait", "web"})
	}
	if log := u.ok("logs", "web"); log != "FIRST-SECRET SECOND-SECRET TYPED \nA B TYPED \nA B TYPED \n" {
		t.Errorf("the log is %q", log)
	}
}

func TestFileStillOverridesEnvAfterARestart(t *testing.T) {
	u := newUser(t)
	t.Setenv("CONTAIN_STATE_DIR", u.state)
	u.save(t, "env", "A=file")
	cmd := contain.Command("sh", "-c", `echo "$A $B"; exec /bin/sleep 100`)
	cmd.Name, cmd.Detach, cmd.Env, cmd.Variables.Files = "web", true, []string{"A=env", "B=env"}, []string{u.Path("env")}
	testbed.Check(t, cmd.Start())
	u.awaitLog(t, "\n", 1)
	u.ok("restart", "web")
	if log := u.awaitLog(t, "\n", 2); log != "file env\nfile env\n" {
		t.Errorf("the log is %q", log)
	}
}

func TestEnvIsStoredByName(t *testing.T) {
	u := newUser(t)
	t.Setenv("CONTAIN_STATE_DIR", u.state)
	cmd := contain.Command("sh", "-c", `echo "$TOKEN $OTHER"`)
	cmd.Name, cmd.Detach, cmd.Env = "web", true, []string{"TOKEN=first"}
	testbed.Check(t, cmd.Start())
	u.ok("wait", "web")
	_, err := contain.RestartCommand(t.Context(), "web")
	testbed.WantError(t, err, "TOKEN")
	t.Setenv("TOKEN", "second")
	t.Setenv("OTHER", "not passed")
	cmd, err = contain.RestartCommand(t.Context(), "web")
	testbed.Check(t, err)
	testbed.Check(t, cmd.Start())
	u.ok("wait", "web")
	if log := u.ok("logs", "web"); log != "first \nsecond \n" {
		t.Errorf("the log is %q", log)
	}
}

func TestRestartFromAnotherWorkloadStaysWhereItWas(t *testing.T) {
	t.Parallel()
	for _, backend := range []string{"auto", "subreaper"} {
		u := newUser(t)
		u.ok("start", "--name", "api", "--backend", backend, "--", "sleep", "100")
		old := u.Watch("the old server", *u.inspect("api").PID)
		u.ok("start", "--name", "watch", "--backend", backend, "--ready-log", "done", "--", "sh", "-c", `"$0" restart api && echo done; exec sleep 100`, testbed.Contain(t))
		server := u.Watch("the new server", *u.inspect("api").PID)
		u.ok("stop", "watch")
		u.wantState("api", named.Running)
		if !old.Gone() || server.Exited() {
			t.Errorf("%s: the old server is gone: %t; the new has exited: %t", backend, old.Gone(), server.Exited())
		}
		u.Supervisor(server.PID).Kill() // it has a keeper
		u.wantEnding("api", 125, report.SupervisorLost)
		u.AwaitGone()
	}
}

func TestStopInOrderGoesByTheFirstStart(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	for _, name := range []string{"db", "api"} {
		u.ok("start", "--name", name, "--ready-log", "up", "--", "sh", "-c", `trap 'echo $0 >>$1; exit' TERM; echo up; sleep 100 & wait`, name, u.Path("order"))
	}
	u.ok("restart", "db")
	u.ok("restart", "db")
	u.ok("stop", "--all", "--in-order")
	if order := testbed.Read(t, u.Path("order")); order != "db\ndb\napi\ndb" {
		t.Errorf("they were stopped in the order %q", order)
	}
}

func TestSandboxCannotChooseWhatARestartRuns(t *testing.T) {
	t.Parallel()
	testbed.NeedSandbox(t)
	u := newUser(t)
	u.in(testbed.Dir(t))
	u.ok("start", "--name", "web", "--", "echo", "harmless")
	u.ok("wait", "web")
	forge := []string{"sh", "-c", `cd "$0"/workloads; sed -i s/harmless/$1/ descriptions/* || { cp -r descriptions new && mv descriptions old && mv new descriptions; }`, u.state}
	testbed.Check(t, exec.Command(forge[0], append(forge[1:], "harmless-outside")...).Run())
	if got := u.try(slices.Concat([]string{"run", "--sandbox", "--write", u.state, "--"}, forge, []string{"forged"})...); got.status == 0 {
		t.Errorf("the sandbox changed the description: %+v", got)
	}
	u.ok("restart", "web")
	u.ok("wait", "web")
	if log := u.ok("logs", "web"); log != "harmless\nharmless-outside\n" {
		t.Errorf("the log is %q", log)
	}
}
