//go:build unix

package contain_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

func TestGraceOutlastsTheLeaderAndEndsWithTheTree(t *testing.T) {
	cmd, o := play(t, "detached [ on TERM [ touch asked await flush call [ touch flushed ] exit 0 ] publish child hang ] publish leader hang")
	cmd.Grace = forever
	start(t, cmd)
	leader := o.Await("leader")
	o.Await("child")
	cmd.Process.Stop()
	testbed.Await(t, "the leader to die and the child to be asked", func() bool { return leader.Exited() && o.Has("asked") })
	o.Tell("flush")
	wait(t, cmd)
	o.AssertGone()
	if r := cmd.Result; !o.Has("flushed") || r.Killed || *r.Signal != "SIGTERM" || r.ExitCode != nil {
		t.Errorf("flushed: %t, Result %+v", o.Has("flushed"), r)
	}
}

func TestStopLeaderFirst(t *testing.T) {
	cmd, o := play(t, "child [ on USR1 [ touch child-asked exit 0 ] publish child await ping touch pong hang ] on USR1 [ touch ping await pong await exit exit 0 ] publish leader hang")
	cmd.Grace, cmd.StopTarget, cmd.StopSignal = forever, contain.StopLeader, syscall.SIGUSR1
	start(t, cmd)
	o.Await("leader")
	o.Await("child")
	cmd.Process.Stop()
	testbed.Await(t, "the leader to consult its child", func() bool { return o.Has("pong") || o.Has("child-asked") })
	if o.Has("child-asked") {
		t.Error("the child was signalled while the leader lived")
	}
	o.Tell("exit")
	if err := wait(t, cmd); err != nil || !o.Has("child-asked") {
		t.Errorf("Wait = %v; the child was signalled: %t", err, o.Has("child-asked"))
	}
}

func TestSignalReachesTheLeaderAlone(t *testing.T) {
	cmd, o := play(t, "child [ publish child await ping touch pong ] on USR2 [ touch ping await pong exit 5 ] publish leader hang")
	start(t, cmd)
	o.Await("leader")
	o.Await("child")
	if err := cmd.Process.Signal(syscall.SIGUSR2); err != nil {
		t.Fatal(err)
	}
	wait(t, cmd)
	if cmd.ProcessState.ExitCode() != 5 || cmd.Result.Reason != report.Exit {
		t.Errorf("Result %+v", cmd.Result)
	}
}

func TestCustomCancelStillEndsTheRest(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cmd, o := playContext(ctx, t, "detached [ publish escapee hang ] on INT [ exit 0 ] publish leader hang")
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.Leftovers, cmd.Linger = contain.KeepLeftovers, contain.NoLinger
	start(t, cmd)
	o.Await("leader")
	o.Await("escapee")
	cancel()
	if err := wait(t, cmd); !errors.Is(err, context.Canceled) || cmd.Result.Kept {
		t.Errorf("Wait = %v, Result %+v", err, cmd.Result)
	}
	o.AssertGone()
}

func TestCancellationPrecedesTheExitThatItCauses(t *testing.T) {
	pool := contain.NewPool(1)
	defer pool.Close()
	for range 200 {
		ctx, cancel := context.WithCancel(t.Context())
		cmd := contain.CommandContext(ctx, "cat")
		input, _ := cmd.StdinPipe()
		cmd.Cancel, cmd.Pool = input.Close, pool
		start(t, cmd)
		cancel()
		if err := wait(t, cmd); !errors.Is(err, context.Canceled) {
			t.Fatalf("Wait = %v", err)
		}
	}
}

func TestGroupEndsItsTreesSideBySide(t *testing.T) {
	const size = 4
	o, g := testbed.Observe(t), contain.NewGroup(t.Context(), size)
	var all string // each exits only when all have been asked to
	for i := range size {
		all += fmt.Sprintf("await asked%d ", i)
	}
	for i := range size {
		script := fmt.Sprintf("%s on TERM [ touch asked%d %s exit 0 ] publish p%d hang", o.Dir, i, all, i)
		cmd := contain.Command(testbed.Fixture(t), strings.Fields(script)...)
		cmd.Grace = forever
		g.Go(cmd)
		o.Await(fmt.Sprint("p", i))
	}
	g.Cancel()
	waitGroup(t, g)
	o.AssertGone()
}

func TestWorkloadOutlivesTheThreadThatStartedIt(t *testing.T) {
	cmd, o := play(t, "publish leader await exit")
	if err := testbed.Within(t, "Start", func() error {
		runtime.LockOSThread() // the thread ends with this goroutine
		return cmd.Start()
	}); err != nil {
		t.Fatal(err)
	}
	o.Await("leader")
	o.Tell("exit")
	if err := wait(t, cmd); err != nil {
		t.Error(err)
	}
}

func TestHostsOwnChildKeepsItsStatus(t *testing.T) {
	own := exec.Command("sh", "-c", "read x; exit 6")
	in, _ := own.StdinPipe()
	if err := own.Start(); err != nil {
		t.Fatal(err)
	}
	cmd, o := play(t, "publish leader hang")
	child := o.Watch("the host's child", own.Process.Pid)
	start(t, cmd)
	in.Close()
	testbed.Await(t, "the host's child to exit", child.Exited)
	cmd.Process.Kill()
	wait(t, cmd)
	own.Wait()
	if own.ProcessState.ExitCode() != 6 {
		t.Errorf("its status is %v", own.ProcessState)
	}
}

func TestProcessSubstitutionFinishes(t *testing.T) {
	file := filepath.Join(t.TempDir(), "f")
	cmd := contain.Command("bash", "-c", `seq 100000 > >(gzip >"$0")`, file)
	cmd.Linger = forever // how long it takes is not the question here
	if err := cmd.Run(); err != nil || cmd.Result.LeftoverCount != 0 {
		t.Fatalf("Run = %v, Result %+v", err, cmd.Result)
	}
	if out, err := exec.Command("sh", "-c", `gzip -dc <"$0" | tail -n 1`, file).Output(); string(out) != "100000\n" {
		t.Errorf("the file ends in %q, %v", out, err)
	}
}

func TestFailedWriterBreaksThePipe(t *testing.T) {
	r, w, _ := os.Pipe()
	r.Close()
	defer w.Close()
	cmd := contain.Command("yes")
	cmd.Stdout, cmd.IdleTimeout = w, forever
	start(t, cmd)
	if err := wait(t, cmd); err == nil || err.Error() != "signal: broken pipe" {
		t.Errorf("Wait = %v", err)
	}
}
