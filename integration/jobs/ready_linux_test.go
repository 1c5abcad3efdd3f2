package jobs

import (
	"os"
	"strings"
	"testing"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/test/testbed"
)

func TestReadyCommand(t *testing.T) {
	inEach(t, func(t *testing.T, u *user, flags string) {
		// The server comes up only once an attempt has failed.
		const probe = `test -e server.port || { touch failed; exit 1; }; bash -c ': </dev/tcp/127.0.0.1/$(cat server.port)' && echo $WHO >answered`
		u.must("start --name web --env WHO=web"+flags+"--ready-cmd", append([]string{probe}, u.Argv("await failed listen server hang")...)...)
		if got := testbed.Read(t, u.Path("answered")); got != "web" {
			t.Errorf("the command had WHO=%q", got)
		}
		testbed.Check(t, os.Remove(u.Path("answered")))
		u.must("stop web")
		if u.Has("answered") {
			t.Error("the command was run after it had succeeded")
		}
		r := u.contain("start --name late"+flags+"--ready-timeout 1s --ready-cmd", "echo first; echo no route >&2; exit 2", "sleep", "100")
		if r.status != 124 || !strings.Contains(r.errOut, "was not ready after 1s: the readiness command") {
			t.Errorf("a command that never succeeds: %+v", r)
		}
	})
}

func TestReadyCommandIsContained(t *testing.T) {
	t.Parallel()
	for name, ending := range map[string]func(u *user, start *os.Process){
		"it succeeds":       func(u *user, _ *os.Process) { u.Tell("go") },
		"the workload ends": func(u *user, _ *os.Process) { u.Tell("exit") },
		"start is killed":   func(_ *user, start *os.Process) { start.Kill() },
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			start := u.command(append([]string{"start", "--name", "web", "--ready-cmd", "fixture . call [ daemon [ ignore TERM publish leak hang ] ] await go"}, u.Argv("await exit")...)...)
			testbed.Start(t, start)
			u.Await("leak")
			ending(u, start.Process)
			if err := testbed.Within(t, "start", start.Wait); (err == nil) != u.Has("go") {
				t.Errorf("start returned %v", err)
			}
			if start.ProcessState.Exited() {
				u.AssertGone()
			}
			u.AwaitGone()
		})
	}
}

func TestReadyCommandStaysInTheSandbox(t *testing.T) {
	t.Parallel()
	u, outside := newUser(t), testbed.Dir(t)+"/escaped"
	u.must("start --name web --sandbox --ready-cmd", "touch "+outside+"; true", "sleep", "100")
	if _, err := os.Stat(outside); err == nil {
		t.Error("the command wrote outside the sandbox")
	}
	unnamed := contain.Command("sleep", "100")
	unnamed.Sandbox, unnamed.Ready = &contain.Sandbox{}, &contain.Readiness{Command: "true"}
	testbed.WantError(t, unnamed.Start(), "without a name")
}
