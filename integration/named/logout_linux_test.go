package named_test

import (
	"os"
	"os/exec"
	osuser "os/user"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/contain/contain/cgroup"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/named"
	"github.com/contain/contain/report"
)

func mustRun(t *testing.T, argv ...string) {
	t.Helper()
	if output, err := exec.Command(argv[0], argv[1:]...).CombinedOutput(); err != nil {
		t.Fatalf("%q: %v: %s", argv, err, output)
	}
}

func TestLogout(t *testing.T) {
	testbed.NeedVM(t, "needs logind, and a new user who does not linger")
	const name = "visitor"
	mustRun(t, "useradd", "--create-home", name)
	t.Cleanup(func() { mustRun(t, "userdel", "--force", name) })
	account, err := osuser.Lookup(name)
	testbed.Check(t, err)
	managed := func() bool {
		_, err := os.Stat("/sys/fs/cgroup/user.slice/user-" + account.Uid + ".slice/user@" + account.Uid + ".service")
		return err == nil
	}

	// One login, in which $0 is contain and "$@" the fixture.
	u := newUser(t)
	u.env = []string{"CONTAIN_STATE_DIR=" + filepath.Join(account.HomeDir, "state")}
	u.as = func(cmd *exec.Cmd) *exec.Cmd { // which, unlike a login, starts no manager
		plain := exec.Command("setpriv", slices.Concat([]string{"--reuid", name, "--regid", name, "--clear-groups"}, cmd.Args)...)
		plain.Env, plain.Dir = cmd.Env, "/"
		return plain
	}
	script := "export " + u.env[0] + `; set -e; exec </dev/null
		nohup "$@" publish nohup hang >/dev/null 2>&1 &
		nohup "$0" run -- "$@" publish run hang >/dev/null 2>&1 &
		"$0" start --name web -- "$@" publish started hang
		"$0" run --name kept --leftovers keep -- "$@" detached [ publish kept hang ] await kept.pid >/dev/null 2>&1
		"$0" start --name limited --memory 256M -- "$@" touch ran hang && exit 1
		nohup "$0" run --memory 256M -- "$@" touch ran && exit 1
		"$0" run --memory 256M -- true
		"$@" await run.pid touch in await out`
	login := exec.Command("runuser", "--login", name, "-c", script, "--", testbed.Contain(t), testbed.Fixture(t), u.Dir)
	said, err := os.Create(u.Path("said"))
	testbed.Check(t, err)
	defer said.Close()
	login.Stdout, login.Stderr = said, said
	testbed.Start(t, login)
	var processes []*testbed.Process
	for _, name := range []string{"nohup", "started", "kept", "run"} {
		processes = append(processes, u.Await(name))
	}
	testbed.Await(t, "the login's commands", func() bool { return u.Has("in") })
	if !managed() {
		t.Fatal("the login has no manager")
	}
	u.Tell("out")
	testbed.Check(t, testbed.Within(t, "the logout", login.Wait))
	testbed.Await(t, "systemd to stop the user's manager", func() bool { return !managed() })

	wantDead(t, false, processes...)
	u.wantState("web", named.Running)
	u.ok("stop", "--all")
	if text := testbed.Read(t, said.Name()); strings.Count(text, "loginctl enable-linger") != 2 || u.Has("ran") {
		t.Errorf("limits that would end at logout were not refused with the remedy:\n%s", text)
	}
}

func TestKeeperInAScope(t *testing.T) {
	testbed.NeedVM(t, "needs a systemd of its own")
	for _, detach := range []bool{true, false} {
		u := newUser(t)
		cmd := u.fromGo(t, report.Systemd, withEscapee)
		cmd.Detach = detach
		testbed.Check(t, cmd.Start())
		leader, escapee := u.Await("leader"), u.Await("escapee")
		testbed.Check(t, cmd.Process.Release())
		supervisor, keeper := u.owners("web")
		home, err := cgroup.Of(supervisor.PID)
		testbed.Check(t, err)
		if group, err := cgroup.Of(keeper.PID); group != home {
			t.Errorf("the keeper is in %s (%v), and the supervisor in %s", group, err, home)
		}
		supervisor.Kill()
		u.wantEnding("web", 125, report.SupervisorLost)
		wantDead(t, true, leader, escapee)
		testbed.Await(t, "the scope to go", func() bool { _, err := os.Stat(string(home.Parent())); return err != nil })
	}
}
