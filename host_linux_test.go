package contain_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

// eachBackend runs a test on both of the back ends that need no service manager.
func eachBackend(t *testing.T, test func(t *testing.T, place func(*contain.Cmd))) {
	t.Run("cgroup", func(t *testing.T) {
		parent := testbed.Cgroup(t)
		test(t, func(cmd *contain.Cmd) { cmd.CgroupParent = string(parent) })
		if left, _ := parent.Children(); len(left) > 0 {
			t.Errorf("cgroups are left: %v", left)
		}
	})
	t.Run("subreaper", func(t *testing.T) { test(t, func(cmd *contain.Cmd) { cmd.Backend = report.Subreaper }) })
}

// leavesNothing checks that a test ends with the goroutines, descriptors and children that it began with.
func leavesNothing(t *testing.T) {
	testbed.Fixture(t)
	descriptors := func() int { entries, _ := os.ReadDir("/proc/self/fd"); return len(entries) }
	goroutines, open, children := goleak.IgnoreCurrent(), descriptors(), procfs.Children(os.Getpid())
	t.Cleanup(func() {
		goleak.VerifyNone(t, goroutines)
		if now := descriptors(); now > open {
			t.Errorf("%d descriptors are open, after %d", now, open)
		}
		for _, child := range procfs.Children(os.Getpid()) {
			if !slices.Contains(children, child) {
				t.Errorf("child %d is left", child)
			}
		}
	})
}

func TestRunsLeaveTheHostAsItWas(t *testing.T) {
	leavesNothing(t)
	dir := t.TempDir()
	for _, vary := range []func(*contain.Cmd){
		func(*contain.Cmd) {},
		func(c *contain.Cmd) {
			c.Stdin, c.Stdout, c.Stderr = strings.NewReader("x"), io.Discard, new(strings.Builder)
		},
		func(c *contain.Cmd) { c.Timeout, c.IdleTimeout, c.WaitDelay = forever, forever, forever },
		func(c *contain.Cmd) { c.ReportPath, c.EventsPath = filepath.Join(dir, "r"), filepath.Join(dir, "e") },
		func(c *contain.Cmd) { c.PTY, c.Stdin, c.Stdout = true, os.Stdin, os.Stdout },
		func(c *contain.Cmd) { c.LeasePID, c.TempDirEnv = os.Getpid(), []string{"TMPDIR"} },
	} {
		for _, path := range []string{"/bin/true", "/no/such/program"} {
			cmd := contain.CommandContext(t.Context(), path)
			vary(cmd)
			if err := cmd.Run(); (err == nil) != (path == "/bin/true") {
				t.Errorf("%s: %v", path, err)
			}
		}
	}
}

func TestCancellingDuringStartLeavesNothing(t *testing.T) {
	leavesNothing(t)
	eachBackend(t, func(t *testing.T, place func(*contain.Cmd)) {
		for i := range 25 {
			ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i*i)*20*time.Microsecond)
			cmd := contain.CommandContext(ctx, "sleep", "100")
			place(cmd)
			if err := cmd.Run(); !errors.Is(err, context.DeadlineExceeded) || cmd.Result.Reason != report.Canceled {
				t.Errorf("round %d: %v, %+v", i, err, cmd.Result)
			}
			cancel()
		}
	})
}

func TestCancellingAStartThatIsStuck(t *testing.T) {
	o := testbed.Observe(t)
	mute := o.Path("mute")
	script := fmt.Sprintf("#!/bin/sh\nexec %s %s publish supervisor hang\n", testbed.Fixture(t), o.Dir)
	testbed.WriteProgram(t, mute, []byte(script))
	ctx, cancel := context.WithCancel(t.Context())
	cmd := contain.CommandContext(ctx, "true")
	cmd.Supervisor, cmd.CgroupParent = mute, string(testbed.Cgroup(t))
	started := make(chan error, 1)
	go func() { started <- cmd.Start() }()
	o.Await("supervisor")
	cancel()
	if err := testbed.Receive(t, "Start to return", started); !errors.Is(err, context.Canceled) || cmd.Result.Reason != report.Canceled {
		t.Errorf("Start = %v, Result %+v", err, cmd.Result)
	}
	o.AssertGone()
}

func TestStrangerOnThePipesDoesNotHoldWait(t *testing.T) {
	cmd, o := play(t, "publish leader hang")
	cmd.Stdout, cmd.Stderr, cmd.Grace = io.Discard, new(strings.Builder), contain.NoGrace
	start(t, cmd)
	o.Await("leader")
	var pipes [2]*os.File
	for i := range pipes {
		var err error
		if pipes[i], err = os.OpenFile(fmt.Sprintf("/proc/%d/fd/%d", cmd.Process.Pid, i+1), os.O_WRONLY, 0); err != nil {
			t.Fatal(err)
		}
		defer pipes[i].Close()
	}
	stranger := exec.CommandContext(t.Context(), "yes") // it writes without end, too
	stranger.Stdout, stranger.Stderr = pipes[0], pipes[1]
	if err := stranger.Start(); err != nil {
		t.Fatal(err)
	}
	go stranger.Wait()
	cmd.Process.Stop()
	wait(t, cmd)
	o.AssertGone()
}

func TestStoppedMemberRunsItsHandler(t *testing.T) {
	eachBackend(t, func(t *testing.T, place func(*contain.Cmd)) {
		cmd, o := play(t, "detached [ on TERM [ touch handled exit 0 ] publish member hang ] hang")
		cmd.Grace = forever
		place(cmd)
		start(t, cmd)
		member := o.Await("member")
		member.Signal(syscall.SIGSTOP)
		testbed.Await(t, "the member to stop", func() bool { s, _ := procfs.ReadStat(member.PID); return s.State == 'T' })
		cmd.Process.Stop()
		wait(t, cmd)
		if !o.Has("handled") {
			t.Error("its handler did not run")
		}
	})
}

func TestOrphansDoNotPileUp(t *testing.T) {
	cmd, o := play(t, "orphans 400 publish leader hang")
	start(t, cmd)
	o.Await("leader")
	supervisor := o.Supervisor(cmd.Process.Pid)
	testbed.Await(t, "the orphans to be reaped", func() bool { return len(procfs.Children(supervisor.PID)) == 1 })
	cmd.Process.Kill()
	wait(t, cmd)
}

func TestListsAreCappedAndCountsTrue(t *testing.T) {
	eachBackend(t, func(t *testing.T, place func(*contain.Cmd)) {
		cmd, _ := play(t, "sleepers 200")
		cmd.Linger, cmd.Grace = contain.NoLinger, contain.NoGrace
		place(cmd)
		if err := cmd.Run(); err != nil || cmd.Result.LeftoverCount != 200 || len(cmd.Result.Leftovers) != report.MaxListed {
			t.Errorf("Run = %v, with %d listed of %d", err, len(cmd.Result.Leftovers), cmd.Result.LeftoverCount)
		}
	})
}

func TestFileActivityIsNotIdleness(t *testing.T) {
	t.Parallel()
	cmd, o := play(t, keepDoing("publish beat")+" touch finished hang")
	cmd.IdleTimeout, cmd.IdleOn, cmd.Grace = testbed.Margin, contain.OnIO, contain.NoGrace
	start(t, cmd)
	if err := wait(t, cmd); !errors.Is(err, contain.ErrIdle) || !o.Has("finished") {
		t.Errorf("Wait = %v after %v", err, cmd.Result.Wall)
	}
}

func TestLostSupervisorIsAnError(t *testing.T) {
	eachBackend(t, func(t *testing.T, place func(*contain.Cmd)) {
		cmd, o := play(t, "detached [ publish escapee hang ] publish leader hang")
		place(cmd)
		start(t, cmd)
		members := []*testbed.Process{o.Await("leader"), o.Await("escapee")}
		o.Supervisor(cmd.Process.Pid).Kill()
		err := wait(t, cmd)
		r := cmd.Result
		if !errors.Is(err, contain.ErrSupervisorLost) || r.ExitCode != nil || r.Signal != nil || r.Usage.CPUUser != nil || cmd.ProcessState != nil {
			t.Errorf("Wait = %v, Result %+v", err, r)
		}
		if r.Guarantees.EscapeesHeld != (r.Backend == report.Cgroup) {
			t.Errorf("on %s it claims %+v", r.Backend, r.Guarantees)
		}
		for _, p := range members {
			if !p.Exited() {
				t.Errorf("%s is alive", p.Name)
			}
		}
	})
}

func TestStoppedSupervisorIsWoken(t *testing.T) {
	cmd, o := play(t, "publish leader hang")
	start(t, cmd)
	o.Await("leader")
	o.Supervisor(cmd.Process.Pid).Signal(syscall.SIGSTOP)
	cmd.Process.Stop()
	wait(t, cmd)
	if cmd.Result.Reason != report.Canceled {
		t.Errorf("Result %+v", cmd.Result)
	}
	o.AssertGone()
}

func TestSupervisorHoldsNoSecret(t *testing.T) {
	t.Setenv("SECRET", "hunter2")
	cmd, o := play(t, "publish leader hang hunter2")
	start(t, cmd)
	o.Await("leader")
	supervisor := o.Supervisor(cmd.Process.Pid)
	for _, file := range []string{"cmdline", "environ"} {
		if data, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", supervisor.PID, file)); err != nil || strings.Contains(string(data), "hunter2") {
			t.Errorf("its %s is %q, %v", file, data, err)
		}
	}
	cmd.Process.Kill()
	wait(t, cmd)
}

func TestAttributesThatCannotHoldAreRefused(t *testing.T) {
	for name, sys := range map[string]*syscall.SysProcAttr{"Ptrace": {Ptrace: true}, "PidFD": {PidFD: new(int)}, "UseCgroupFD": {UseCgroupFD: true}} {
		cmd := contain.Command("true")
		cmd.SysProcAttr = sys
		if err := cmd.Run(); !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestInitialiserThatFailsIsNamed(t *testing.T) {
	host := exec.Command(testbed.Binary(t, "testdata/needy"))
	host.Env = append(os.Environ(), "DATABASE_URL=set")
	out, _ := host.Output()
	for _, want := range []string{"DATABASE_URL is not set", "initialisers", "Cmd.Supervisor"} {
		if !strings.Contains(string(out), want) {
			t.Errorf("%q does not mention %s", out, want)
		}
	}
}
