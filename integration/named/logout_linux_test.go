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
	"github.com/contain/contain/report"
)

func mustRun(t *testing.T, argv ...string) {
	t.Helper()
	if output, err := exec.Command(argv[0], argv[1:]...).CombinedOutput(); err != nil {
		t.Fatalf("%q: %v: %s", argv, err, output)
	}
}

// A visitor is a user who does not linger.
type visitor struct {
	*user
	name, uid string
}

func newVisitor(t *testing.T, name string) visitor {
	testbed.NeedVM(t, "needs logind, and a new user")
	mustRun(t, "useradd", "--create-home", name)
	t.Cleanup(func() { mustRun(t, "userdel", "--force", name) })
	account, err := osuser.Lookup(name)
	testbed.Check(t, err)
	u := newUser(t)
	u.env = []string{"CONTAIN_STATE_DIR=" + filepath.Join(account.HomeDir, "state")}
	u.as = func(cmd *exec.Cmd) *exec.Cmd { // with no login, and so no manager
		plain := exec.Command("setpriv", slices.Concat([]string{"--reuid", name, "--regid", name, "--clear-groups"}, cmd.Args)...)
		plain.Env, plain.Dir = cmd.Env, "/"
		return plain
	}
	return visitor{u, name, account.Uid}
}

// login runs a script in a login session, with contain as $0 and the fixture as "$@", and logs out.
func (v visitor) login(script string) (output string) {
	v.t.Helper()
	said, err := os.Create(v.Path("said"))
	testbed.Check(v.t, err)
	defer said.Close()
	script = "export " + v.env[0] + "; set -e; systemctl --user show-environment >/dev/null\n" + script
	login := exec.Command("runuser", "--login", v.name, "-c", script, "--", testbed.Contain(v.t), testbed.Fixture(v.t), v.Dir)
	login.Stdout, login.Stderr = said, said
	err = testbed.Within(v.t, "the logout", login.Run)
	if output = testbed.Read(v.t, said.Name()); err != nil {
		v.t.Fatalf("%v: %s", err, output)
	}
	return output
}

func (v visitor) hasManager() bool {
	_, err := os.Stat("/sys/fs/cgroup/user.slice/user-" + v.uid + ".slice/user@" + v.uid + ".service")
	return err == nil
}

// Any process that stays in a login keeps its user's manager going, so each way has a user of its own.
func TestLogout(t *testing.T) {
	self, err := os.Executable()
	testbed.Check(t, err)
	ways := map[string]string{
		"nohup":   `nohup "$@" publish server hang >/dev/null 2>&1 &`,
		"start":   `"$0" start --name web -- "$@" publish server hang`,
		"keep":    `"$0" run --leftovers keep -- "$@" detached [ publish server hang ] await server.pid`,
		"release": self + ` release "$@" publish server hang`,
	}
	servers := map[string]*testbed.Process{}
	for way, script := range ways {
		v := newVisitor(t, "by-"+way)
		v.login(script)
		servers[way] = v.Await("server")
	}

	// The last to log out leaves nothing. When that manager has gone, the others have had their time.
	last := newVisitor(t, "limited")
	said := last.login(`"$0" run --memory 256M -- true; ! "$0" start --name web --memory 256M -- "$@" touch ran hang`)
	if !strings.Contains(said, "loginctl enable-linger") || last.Has("ran") {
		t.Errorf("a limit that would end at logout was not refused with the remedy: %s", said)
	}
	testbed.Await(t, "systemd to stop the manager", func() bool { return !last.hasManager() })
	for way, server := range servers {
		if server.Exited() {
			t.Errorf("the logout has ended what was begun by %s", way)
		}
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
