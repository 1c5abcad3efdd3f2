package windows_test

import (
	"context"
	"errors"
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/windows"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

const leaveOne = "call [ daemon [ publish left await done pause 300ms touch finished ] ] publish leader await exit"

func leaving(t *testing.T, flags ...string) (h *host, left *testbed.Process) {
	h = newHost(t, leaveOne, append(flags, "--grace", "0")...).start()
	left, leader := h.Await("left"), h.Await("leader")
	h.Tell("exit")
	testbed.Await(t, "the leader to exit", leader.Gone)
	return h, left
}

func TestLeftovers(t *testing.T) {
	for policy, status := range map[string]uint32{"kill": 0, "fail": 123} {
		t.Run(policy, func(t *testing.T) {
			h, left := leaving(t, "--leftovers", policy)
			h.wait(status)
			h.AssertGone()
			r := h.report(report.Exit)
			if len(r.Leftovers) != 1 || r.Leftovers[0].PID != left.PID || r.Leftovers[0].Name != "fixture.exe" || !r.Leftovers[0].Escaped {
				t.Errorf("the leftovers are %+v, want the orphan %d", r.Leftovers, left.PID)
			}
			if !strings.Contains(h.output(), "fixture.exe") {
				t.Errorf("contain printed %q", h.output())
			}
		})
	}
	t.Run("wait", func(t *testing.T) {
		h, _ := leaving(t, "--leftovers", "wait")
		h.Tell("done")
		h.wait(0)
		h.AssertGone()
		if r := h.report(report.Exit); r.Killed || r.LeftoverCount != 0 || !h.Has("finished") {
			t.Errorf("the leftover finished: %v; the report is %+v", h.Has("finished"), r)
		}
	})
	t.Run("keep", func(t *testing.T) {
		h, left := leaving(t, "--leftovers", "keep")
		h.wait(0)
		if r := h.report(report.Exit); !r.Kept || left.Exited() {
			t.Fatalf("the leftover has exited: %v; the report is %+v", left.Exited(), r)
		}
		h.Tell("done")
		h.AwaitGone()
	})
}

func TestTimeoutFiresWhileTheHostIsSuspended(t *testing.T) {
	h := newHost(t, "publish leader hang", "--timeout", roomy(t).String(), "--grace", "0").start()
	h.Await("leader")
	suspend(t, h.cmd.Process.Pid)
	h.AwaitGone()
}

func TestOutputPutsOffTheIdleTimeout(t *testing.T) {
	idle := roomy(t)
	h := newHost(t, "repeat 30 [ say tick pause "+(idle/20).String()+" ]", "--idle-timeout", idle.String()).start()
	h.wait(0)
	if got := h.output(); got != strings.Repeat("tick\n", 30) {
		t.Errorf("the output is %q", got)
	}
}

func TestContextCancellation(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	o := testbed.Observe(t)
	args := o.Argv("detached [ publish child hang ] hang")
	cmd := contain.CommandContext(ctx, args[0], args[1:]...)
	cmd.Grace = contain.NoGrace
	start(t, cmd)
	o.Await("child")
	cancel()
	if err := testbed.Within(t, "Wait", cmd.Wait); !errors.Is(err, context.Canceled) {
		t.Errorf("Wait returned %v", err)
	}
	o.AssertGone()
}

func TestLeaseOnAPipe(t *testing.T) {
	r, w, _ := os.Pipe()
	defer r.Close()
	defer w.Close()
	w.WriteString("unread") // which must not hide the end
	cmd, o := command(t, "publish leader hang")
	cmd.LeaseFile, cmd.Grace = r, contain.NoGrace
	start(t, cmd)
	o.Await("leader")
	w.Close()
	if err := testbed.Within(t, "Wait", cmd.Wait); !errors.Is(err, contain.ErrLeaseLost) {
		t.Errorf("Wait returned %v", err)
	}
	o.AssertGone()

	cmd, _ = command(t, "exit 0")
	cmd.LeaseFile = r
	if err := cmd.Run(); err == nil || !strings.Contains(err.Error(), "end of file") {
		t.Errorf("with a lease that is over, Run returned %v", err)
	}
}

func TestTimeoutNamesTheTree(t *testing.T) {
	h := newHost(t, "child [ publish child hang ] publish leader hang", "--timeout", roomy(t).String(), "--grace", "0").start()
	leader, child := h.Await("leader"), h.Await("child")
	h.wait(124)
	tree := h.report(report.Timeout).Tree
	if len(tree) != 2 || tree[0].PID != leader.PID || tree[1].PID != child.PID || tree[1].Parent != leader.PID || tree[1].Escaped {
		t.Errorf("the tree is %+v, want %d and its child %d", tree, leader.PID, child.PID)
	}
}

func TestNestedRun(t *testing.T) {
	o := testbed.Observe(t)
	inner := o.Argv("publish-parent supervisor detached [ publish child hang ] publish leader hang")
	cmd := contain.Command(testbed.Contain(t), append([]string{"run", "--"}, inner...)...)
	start(t, cmd)
	o.Await("supervisor")
	o.Await("leader")
	o.Await("child")
	cmd.Process.Kill()
	testbed.Within(t, "Wait", cmd.Wait)
	o.AssertGone()
}

func TestReleaseHandsTheRelayOver(t *testing.T) {
	cmd, o := command(t, "say before publish leader await go say after")
	r, w, _ := os.Pipe()
	defer r.Close()
	cmd.Stdout, cmd.IdleTimeout = w, time.Hour // which needs a relay
	start(t, cmd)
	w.Close()
	leader := o.Await("leader")
	if err := cmd.Process.Release(); err != nil || leader.Exited() {
		t.Fatalf("Release returned %v; the leader has exited: %v", err, leader.Exited())
	}
	o.Tell("go")
	var got []byte
	testbed.Within(t, "the end of the output", func() (err error) { got, err = io.ReadAll(r); return err })
	if string(got) != "before\nafter\n" {
		t.Errorf("the output is %q", got)
	}
}

func TestPoolReusesItsSupervisor(t *testing.T) {
	pool := contain.NewPool(1)
	defer pool.Close()
	supervisors := map[string]bool{}
	for range 3 {
		dir := testbed.Dir(t)
		t.Chdir(dir)
		cmd, o := command(t, "publish-parent supervisor pwd")
		cmd.Pool = pool
		if got, err := cmd.Output(); err != nil || string(got) != dir+"\n" {
			t.Fatalf("Output returned %q, %v; want %s", got, err, dir)
		}
		pid, _ := os.ReadFile(o.Dir + `\supervisor.pid`)
		supervisors[string(pid)] = true
	}
	if len(supervisors) != 1 {
		t.Errorf("the supervisors were %v", supervisors)
	}
}

func TestOnlyTheStandardHandlesAreInherited(t *testing.T) {
	r, w, _ := os.Pipe() // inheritable, as all of these are
	defer r.Close()
	cmd, o := command(t, "write-handle "+strconv.Itoa(int(w.Fd()))+" publish leader hang")
	windows.SetHandleInformation(windows.Handle(w.Fd()), windows.HANDLE_FLAG_INHERIT, windows.HANDLE_FLAG_INHERIT)
	start(t, cmd)
	o.Await("leader")
	w.Close()
	var got []byte
	testbed.Within(t, "the end of the pipe", func() (err error) { got, err = io.ReadAll(r); return err })
	if len(got) > 0 {
		t.Errorf("the workload wrote %q to a handle of the host's", got)
	}
}

func TestOutputEndsWhenTheWorkloadClosesIt(t *testing.T) {
	h := newHost(t, "say all close-output publish leader await exit")
	h.cmd.Stdout, h.cmd.SysProcAttr = nil, nil // under Wine, a new console would hold the pipe too
	r, _ := h.cmd.StdoutPipe()
	leader := h.start().Await("leader")
	testbed.Within(t, "the end of the pipe", func() error { _, err := io.ReadAll(r); return err })
	if leader.Exited() {
		t.Error("the leader has exited")
	}
	h.Tell("exit")
	h.wait(0)
}

func TestWaitDoesNotNeedThePipesEnd(t *testing.T) {
	cmd, o := command(t, "say hello child [ publish left hang ] await exit")
	var output strings.Builder
	cmd.Stdout, cmd.Leftovers = &output, contain.KeepLeftovers
	start(t, cmd)
	left := o.Await("left")
	o.Tell("exit")
	if err := testbed.Within(t, "Wait", cmd.Wait); err != nil || output.String() != "hello\n" || left.Exited() {
		t.Errorf("Wait returned %v after %q; the leftover has exited: %v", err, &output, left.Exited())
	}
}

func TestSignals(t *testing.T) {
	cmd, o := command(t, "publish leader hang")
	start(t, cmd)
	o.Await("leader")
	if err := cmd.Process.Signal(syscall.SIGHUP); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("SIGHUP: %v", err)
	}
	if err := cmd.Process.Signal(os.Kill); err != nil {
		t.Fatal(err)
	}
	testbed.Within(t, "Wait", cmd.Wait)
	o.AssertGone()
	if err := cmd.Process.Signal(os.Kill); !errors.Is(err, os.ErrProcessDone) || cmd.ProcessState.ExitCode() != killedStatus {
		t.Errorf("after %v, Signal returned %v", cmd.ProcessState, err)
	}
}

func TestTempDirReplacesAVariableOfAnyCase(t *testing.T) {
	cmd := contain.Command("cmd", "/c", "echo %Scratch%")
	cmd.Env, cmd.TempDirEnv = append(os.Environ(), "scratch=old"), []string{"SCRATCH"}
	output, err := cmd.Output()
	dir := strings.TrimSpace(string(output))
	if _, statErr := os.Stat(dir); err != nil || !strings.Contains(dir, `\contain-`) || statErr == nil {
		t.Errorf("Output returned %q, %v; afterwards Stat returned %v", output, err, statErr)
	}
}
