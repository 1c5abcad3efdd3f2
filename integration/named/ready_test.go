package named_test

import (
	"errors"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/named"
	"github.com/contain/contain/report"
)

// awaitReadiness checks that a start returns after its server gets ready, and not before.
func (u *user) awaitReadiness(flags string, server ...string) {
	u.t.Helper()
	_, done := u.begin(u.server("start --name web "+flags, server...)...)
	u.Await("server")
	u.wantState("web", named.Starting)
	if len(done) > 0 {
		u.t.Fatalf("start returned early: %+v", <-done)
	}
	u.Tell("go")
	u.check(testbed.Receive(u.t, "readiness", done), 0)
	u.wantState("web", named.Running)
}

func TestReadyHTTP(t *testing.T) {
	address := "127.0.0.1:" + freePort(t, "127.0.0.1")
	newUser(t).awaitReadiness("--ready-http http://"+address+"/health", "serve", address)
	response, err := http.Get("http://" + address)
	if err != nil {
		t.Fatal(err)
	}
	response.Body.Close()
}

func TestReadyLog(t *testing.T) {
	newUser(t).awaitReadiness(`--ready-log ^on\s\d+$`, "say", "\x1b[1mon\x1b[0m 3000")
}

func TestReadyLineCountsWhateverFollows(t *testing.T) {
	u := newUser(t)
	for _, script := range []string{"say up exit 3", "say up flood 20000 exit 3"} {
		u.ok(u.fixture("start --name a --log-limit 1K --ready-log up", script)...)
		u.wantEnding("a", 3, report.Exit)
	}
}

func TestExitBeforeReady(t *testing.T) {
	u := newUser(t)
	_, done := u.begin(u.fixture("start --name web --grace 0 --ready-log never", "detached [ publish escapee hang ] await go warn \x1b[31mno-database exit 0")...)
	u.Await("escapee")
	u.Tell("go")
	got := u.check(testbed.Receive(t, "the start", done), 124, "ended before it was ready (exit status 0)", "no-database")
	u.AssertGone()
	if strings.Contains(got.stderr, "\x1b") {
		t.Errorf("an escape sequence in %q", got.stderr)
	}
	u.wantEnding("web", 124, report.NotReady)
}

func TestLate(t *testing.T) {
	u := newUser(t)
	u.want(124, u.fixture("start --name web --grace 0 --ready-log never --ready-timeout 100ms", "hang"), "not ready after 100ms", "`never`")
	if result := u.wantEnding("web", 124, report.NotReady); result.TreeCount == 0 || !result.Killed {
		t.Errorf("%+v", result)
	}
}

func TestStartingWorkloadDiesWithItsStarter(t *testing.T) {
	u := newUser(t)
	start, _ := u.begin(u.fixture("start --name web --grace 0 --ready-log never", withEscapee)...)
	u.Await("leader")
	u.Await("escapee")
	start.Process.Kill()
	u.wantEnding("web", 125, report.LeaseLost)
	u.AssertGone()
}

func TestStopWhileStarting(t *testing.T) {
	u := newUser(t)
	_, done := u.begin(u.fixture("start --name web --grace 0 --ready-log never", "publish leader hang")...)
	u.Await("leader")
	u.ok("stop", "web")
	u.check(testbed.Receive(t, "the start", done), 125, "stopped before it was ready")
}

func TestReadinessWithoutAName(t *testing.T) {
	o := testbed.Observe(t)
	command := func(script string) *contain.Cmd {
		argv := o.Argv(script)
		cmd := contain.Command(argv[0], argv[1:]...)
		cmd.Ready = &contain.Readiness{Log: regexp.MustCompile("^up$"), Timeout: time.Minute}
		return cmd
	}
	if output, err := command("say up say more").Output(); err != nil || string(output) != "up\nmore\n" {
		t.Errorf("ready: %q, %v", output, err)
	}
	failing := command("warn down exit 2")
	_, err := failing.Output()
	exit, _ := errors.AsType[*contain.ExitError](err)
	if !errors.Is(err, contain.ErrNotReady) || exit.ExitCode() != 2 || !strings.Contains(err.Error(), "down") || failing.Result.Reason != report.NotReady {
		t.Errorf("not ready: %v, %+v", err, failing.Result)
	}
}
