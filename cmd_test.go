package contain_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

// forever is a time that a passing test never waits out.
const forever = time.Hour

func TestNormalExitIsUnchanged(t *testing.T) {
	cmd, _ := play(t, "say out warn err exit 3")
	cmd.Grace, cmd.Linger = forever, forever
	var out []byte
	err := testbed.Within(t, "Output", func() (err error) { out, err = cmd.Output(); return err })
	exit, ok := errors.AsType[*contain.ExitError](err)
	if !ok || exit.ExitCode() != 3 || err.Error() != "exit status 3" || string(out) != "out\n" || string(exit.Stderr) != "err\n" {
		t.Fatalf("got %q, %v", out, err)
	}
	if r := cmd.Result; r.Reason != report.Exit || *r.ExitCode != 3 || r.Signal != nil || r.Killed || r.LeftoverCount != 0 || r.Wall == nil {
		t.Errorf("Result = %+v", r)
	}
}

func TestLeftoverIsEndedAndNamed(t *testing.T) {
	for name, policy := range map[string]contain.Leftovers{"kill": contain.KillLeftovers, "fail": contain.FailLeftovers} {
		t.Run(name, func(t *testing.T) {
			port := testbed.FreePort(t, "127.0.0.1")
			cmd, o := play(t, "detached [ occupy "+port+" publish server hang ] await exit say hi")
			var out bytes.Buffer
			cmd.Stdout, cmd.Leftovers, cmd.Linger, cmd.Grace = &out, policy, contain.NoLinger, time.Second
			start(t, cmd)
			server := o.Await("server")
			o.Tell("exit")
			err := wait(t, cmd)
			o.AssertGone()

			listener, listenErr := net.Listen("tcp", "127.0.0.1:"+port)
			if listenErr != nil {
				t.Fatal(listenErr)
			}
			listener.Close()
			if want := policy == contain.FailLeftovers; errors.Is(err, contain.ErrLeftovers) != want || (err != nil) != want {
				t.Errorf("Wait = %v", err)
			}
			if r := cmd.Result; out.String() != "hi\n" || r.LeftoverCount != 1 || r.Leftovers[0].PID != server.PID || *r.ExitCode != 0 {
				t.Errorf("output %q, Result %+v", &out, r)
			}
		})
	}
}

func TestWaitLeftoversLastsUntilTheLastExit(t *testing.T) {
	cmd, o := play(t, "detached [ publish daemon await finish say late ] publish leader await exit exit 4")
	var out bytes.Buffer
	cmd.Stdout, cmd.Leftovers, cmd.Linger = &out, contain.WaitLeftovers, contain.NoLinger
	start(t, cmd)
	o.Await("daemon")
	leader := o.Await("leader")
	o.Tell("exit")
	testbed.Await(t, "the leader to exit", leader.Exited)
	o.Tell("finish")
	wait(t, cmd)
	if cmd.ProcessState.ExitCode() != 4 || out.String() != "late\n" || cmd.Result.LeftoverCount != 0 {
		t.Errorf("output %q, Result %+v", &out, cmd.Result)
	}
	o.AssertGone()
}

func TestKeepLeftoversReturnsAndLeavesThem(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cmd, o := playContext(ctx, t, "detached [ publish daemon await finish flood 1000000 touch wrote ] await exit say hi")
	var out bytes.Buffer
	cmd.Stdout, cmd.Leftovers, cmd.Linger = &out, contain.KeepLeftovers, contain.NoLinger
	start(t, cmd)
	o.Await("daemon")
	o.Tell("exit")
	if err := wait(t, cmd); err != nil || !cmd.Result.Kept || cmd.Result.LeftoverCount != 1 {
		t.Fatalf("Wait = %v, Result %+v", err, cmd.Result)
	}
	cancel()
	o.Tell("finish")
	o.AwaitGone()
	if !o.Has("wrote") || out.String() != "hi\n" {
		t.Errorf("the daemon could write afterwards: %t; output %.20q", o.Has("wrote"), &out)
	}
}

func TestReleaseKeepsTheTimeoutAndTheReport(t *testing.T) {
	t.Parallel()
	cmd, o := play(t, "publish leader hang")
	cmd.Timeout, cmd.Grace, cmd.ReportPath = testbed.Margin, contain.NoGrace, o.Path("report")
	start(t, cmd)
	o.Watch("leader", cmd.Process.Pid)
	if err := errors.Join(cmd.Process.Release(), wait(t, cmd)); err != nil || !cmd.Result.Kept {
		t.Fatalf("got %v, Result %+v", err, cmd.Result)
	}
	result := testbed.AwaitReport(t, cmd.ReportPath)
	o.AssertGone()
	if result.Reason != report.Timeout {
		t.Errorf("the report is %+v", result)
	}
}

func TestTimeoutCarriesTheOutputAndTheTree(t *testing.T) {
	t.Parallel()
	cmd, _ := play(t, "detached [ say partial warn \x1b[31mstuck touch said hang ] hang")
	cmd.Timeout, cmd.Grace = testbed.Margin, contain.NoGrace
	out, err := cmd.Output()
	exit, ok := errors.AsType[*contain.ExitError](err)
	if !ok || !errors.Is(err, contain.ErrTimeout) || errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	if string(out) != "partial\n" || string(exit.Stdout) != "partial\n" || !strings.HasSuffix(err.Error(), "timed out after "+cmd.Timeout.String()+"; its last output was:\n\tstuck") {
		t.Errorf("got %q, %q", out, err)
	}
	if r := cmd.Result; r.Reason != report.Timeout || !r.Killed || r.TreeCount != 2 || r.Tree[0].PID != cmd.Process.Pid || r.LeftoverCount != 1 {
		t.Errorf("Result = %+v", r)
	}
}

func TestCancelledWaitReturnsAfterTheReap(t *testing.T) {
	cause := errors.New("the user left")
	ctx, cancel := context.WithCancelCause(t.Context())
	cmd, o := playContext(ctx, t, "detached [ publish escapee hang ] publish leader hang")
	cmd.Grace = time.Second
	start(t, cmd)
	o.Await("leader")
	o.Await("escapee")
	cancel(cause)
	err := wait(t, cmd)
	o.AssertGone()
	if !errors.Is(err, context.Canceled) || !errors.Is(err, cause) || cmd.Result.Reason != report.Canceled {
		t.Errorf("Wait = %v, Result %+v", err, cmd.Result)
	}
}

func TestCancelMayWaitForTheProcess(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cmd, _ := playContext(ctx, t, "hang")
	cmd.Cancel = func() error {
		cmd.Process.Kill()
		_, err := cmd.Process.Wait()
		return err
	}
	start(t, cmd)
	cancel()
	if err := wait(t, cmd); !errors.Is(err, context.Canceled) {
		t.Errorf("Wait = %v", err)
	}
}

func TestKillEndsTheTree(t *testing.T) {
	cmd, o := play(t, "detached [ publish escapee hang ] publish leader hang")
	cmd.Grace = forever
	start(t, cmd)
	if leader := o.Await("leader"); cmd.Process.Pid != leader.PID {
		t.Errorf("Pid = %d, want the leader's %d", cmd.Process.Pid, leader.PID)
	}
	o.Await("escapee")
	if err := cmd.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	if err := wait(t, cmd); err == nil || !cmd.Result.Killed {
		t.Errorf("Wait = %v, Result %+v", err, cmd.Result)
	}
	o.AssertGone()
	if err := cmd.Process.Kill(); !errors.Is(err, os.ErrProcessDone) {
		t.Errorf("a second Kill = %v", err)
	}
}

// Whichever cause wins, the error and the Result must tell the same story.
func TestRacingCausesAgree(t *testing.T) {
	for i := range 40 {
		at := time.Duration(i) * 500 * time.Microsecond
		ctx, cancel := context.WithTimeout(t.Context(), at+time.Duration(i%3)*5*time.Millisecond)
		cmd, _ := playContext(ctx, t, "pause 2ms")
		cmd.Timeout, cmd.Grace = 1+at/2, contain.NoGrace
		err := cmd.Run()
		cancel()
		timedOut, cancelled := errors.Is(err, contain.ErrTimeout), errors.Is(err, context.DeadlineExceeded)
		if reason := cmd.Result.Reason; timedOut != (reason == report.Timeout) || cancelled != (reason == report.Canceled) || (err == nil) != (reason == report.Exit) {
			t.Errorf("round %d: Run = %v, but the reason is %s", i, err, reason)
		}
	}
}

func TestCanaryAppearsNowhere(t *testing.T) {
	const canary = "hunter2"
	for name, spoil := range map[string]func(*contain.Cmd){
		"timeout":    func(c *contain.Cmd) { c.Timeout = 50 * time.Millisecond },
		"no program": func(c *contain.Cmd) { c.Path += "-absent" },
		"NUL":        func(c *contain.Cmd) { c.Env = append(c.Env, "A="+canary+"\x00") },
		"NUL in arg": func(c *contain.Cmd) { c.Args = append(c.Args, canary+"\x00") },
		"back end":   func(c *contain.Cmd) { c.Backend = "none" },
	} {
		cmd, o := play(t, "hang "+canary)
		cmd.Env, cmd.Grace = append(os.Environ(), "SECRET="+canary), contain.NoGrace
		cmd.ReportPath, cmd.EventsPath = o.Path("report"), o.Path("events")
		spoil(cmd)
		err := cmd.Run()
		written, _ := os.ReadFile(cmd.ReportPath)
		events, _ := os.ReadFile(cmd.EventsPath)
		if said := fmt.Sprintf("%v %s %s", err, written, events); err == nil || len(written) == 0 || len(events) == 0 || strings.Contains(said, canary) {
			t.Errorf("%s: %s", name, said)
		}
	}
}

func TestBadSettingsAreRefused(t *testing.T) {
	for want, spoil := range map[string]func(*contain.Cmd){
		"cannot be negative":      func(c *contain.Cmd) { c.Timeout = -1 },
		"unknown Leftovers":       func(c *contain.Cmd) { c.Leftovers = 9 },
		"unknown StopTarget":      func(c *contain.Cmd) { c.StopTarget = 9 },
		"unknown IdleOn":          func(c *contain.Cmd) { c.IdleOn = 64 },
		"cannot write the report": func(c *contain.Cmd) { c.ReportPath = filepath.Join(t.TempDir(), "absent", "report") },
		"cannot write the event":  func(c *contain.Cmd) { c.EventsPath = t.TempDir() },
		"start the supervisor":    func(c *contain.Cmd) { c.Supervisor = filepath.Join(t.TempDir(), "absent") },
	} {
		cmd, o := play(t, "touch ran")
		spoil(cmd)
		if err := cmd.Run(); err == nil || !strings.Contains(err.Error(), want) || o.Has("ran") || cmd.Result.Reason != report.StartFailed {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestLeaseFileEndsTheWorkload(t *testing.T) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	cmd, o := play(t, "publish leader hang")
	cmd.LeaseFile, cmd.Grace = r, contain.NoGrace
	start(t, cmd)
	io.WriteString(w, "data is no end")
	o.Await("leader")
	w.Close()
	if err := wait(t, cmd); !errors.Is(err, contain.ErrLeaseLost) {
		t.Errorf("Wait = %v", err)
	}
	o.AssertGone()
}

func TestLeasePIDEndsTheWorkload(t *testing.T) {
	owner, _ := play(t, "hang")
	start(t, owner)
	cmd, o := play(t, "publish leader hang")
	cmd.LeasePID, cmd.Grace = owner.Process.Pid, contain.NoGrace
	start(t, cmd)
	o.Await("leader")
	owner.Process.Kill()
	wait(t, owner)
	if err := wait(t, cmd); !errors.Is(err, contain.ErrLeaseLost) {
		t.Errorf("Wait = %v", err)
	}
	o.AssertGone()
}
