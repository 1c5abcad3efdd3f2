//go:build unix

package proc_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sys/proc"
	"github.com/contain/contain/internal/test/testbed"
)

// These tests are the contract that each system's layer must meet.

func TestMain(m *testing.M) { testbed.Main(m) }

// start runs a script in a group of its own, and waits for it to publish "ready".
func start(t *testing.T, env []string, script string) (proc.Info, *testbed.Observer, *exec.Cmd) {
	t.Helper()
	o := testbed.Observe(t)
	argv := o.Argv(script)
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env, cmd.SysProcAttr = env, &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		cmd.Process.Kill()
		cmd.Wait()
	})
	p, err := proc.Find(o.Await("ready").PID)
	if err != nil {
		t.Fatal(err)
	}
	return p, o, cmd
}

func peekUntil(t *testing.T, pid int, what string, wanted func(proc.Child) bool) (child proc.Child) {
	t.Helper()
	testbed.Await(t, what, func() bool {
		var err error
		child, err = proc.Peek(pid)
		return err == nil && wanted(child)
	})
	return child
}

func TestListAndFind(t *testing.T) {
	p, _, _ := start(t, nil, "publish ready hang")
	session, _ := unix.Getsid(0)
	self, _ := proc.Find(os.Getpid())
	if p.Parent != os.Getpid() || p.Group != p.PID || p.Session != session || p.Name != "fixture" || p.Birth < self.Birth || !p.Alive() {
		t.Errorf("found %+v as a child of %+v", p, self)
	}
	table, err := proc.List()
	if err != nil {
		t.Fatal(err)
	}
	if listed, _ := table.Find(p.PID); !slices.Contains(table.PIDs, p.PID) || listed.ID != p.ID {
		t.Errorf("listed %+v, found %+v", listed, p)
	}
}

func TestEnviron(t *testing.T) {
	p, _, _ := start(t, []string{"A=1", "B=two words"}, "publish ready hang args C=3")
	env, err := p.Environ()
	if err != nil || !slices.Contains(env, "A=1") || !slices.Contains(env, "B=two words") || slices.Contains(env, "C=3") {
		t.Errorf("got %q, %v", env, err)
	}
	empty, _, _ := start(t, []string{}, "publish ready hang")
	if _, err := empty.Environ(); err != nil {
		t.Errorf("an empty environment: %v", err)
	}
}

func TestSuccessorIsLeftAlone(t *testing.T) {
	p, o, _ := start(t, nil, "publish ready await go exit 5")
	predecessor := proc.ID{PID: p.PID, Birth: p.Birth - 1}
	if err := predecessor.Signal(syscall.SIGKILL); !errors.Is(err, os.ErrProcessDone) {
		t.Errorf("Signal: %v", err)
	}
	if _, err := predecessor.Environ(); !errors.Is(err, os.ErrProcessDone) {
		t.Errorf("Environ: %v", err)
	}
	if err := testbed.Within(t, "Wait to see a successor", func() error { return predecessor.Wait(t.Context()) }); err != nil {
		t.Errorf("Wait: %v", err)
	}
	o.Tell("go")
	if child := peekUntil(t, p.PID, "the exit", func(c proc.Child) bool { return c.Exited }); child.Status.ExitStatus() != 5 {
		t.Errorf("the successor ended with %#x", child.Status)
	}
}

func TestPeekReapsNothing(t *testing.T) {
	p, _, cmd := start(t, nil, "spin 30ms publish ready hang")
	p.Signal(syscall.SIGSTOP)
	peekUntil(t, p.PID, "the stop", func(c proc.Child) bool { return c.StopSignal == syscall.SIGSTOP })
	testbed.Await(t, "the state to be stopped", func() bool { now, _ := p.Refresh(); return now.State == proc.Stopped })
	p.Signal(syscall.SIGCONT)
	peekUntil(t, p.PID, "the continuation", func(c proc.Child) bool { return c.StopSignal == 0 })

	if err := proc.SignalGroup(p.PID, syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	child := peekUntil(t, p.PID, "the exit", func(c proc.Child) bool { return c.Exited })
	if child.Status.Signal() != syscall.SIGKILL || child.Usage.Utime.Nano()+child.Usage.Stime.Nano() == 0 {
		t.Errorf("got %+v", child)
	}
	if now, there := p.Refresh(); !there || now.State != proc.Zombie || p.Alive() {
		t.Errorf("before the reaping: %+v, %t", now, there)
	}
	cmd.Wait()
	if _, there := p.Refresh(); there {
		t.Error("it is still there after the reaping")
	}
}

func TestWait(t *testing.T) {
	p, o, _ := start(t, nil, "publish ready await go")
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	if err := p.Wait(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("while it runs: %v", err)
	}
	o.Tell("go")
	for _, when := range []string{"as it exits", "afterwards"} {
		if err := testbed.Within(t, "Wait", func() error { return p.Wait(t.Context()) }); err != nil {
			t.Errorf("%s: %v", when, err)
		}
	}
}

// A wrong unit would be out by a factor of 40 or more.
func TestUsageAgreesWithGetrusage(t *testing.T) {
	used := func() time.Duration {
		var self, children unix.Rusage
		unix.Getrusage(unix.RUSAGE_SELF, &self)
		unix.Getrusage(unix.RUSAGE_CHILDREN, &children)
		return time.Duration(self.Utime.Nano() + self.Stime.Nano() + children.Utime.Nano() + children.Stime.Nano())
	}
	for used() < 200*time.Millisecond {
		continue
	}
	self, _ := proc.Find(os.Getpid())
	if got, want := self.Usage().CPU, used(); got < want/2 || got > want*2 {
		t.Errorf("got %v, want about %v", got, want)
	}
}

func TestSignalGroupRefusesOtherTargets(t *testing.T) {
	for _, group := range []int{0, -os.Getpid()} {
		if err := proc.SignalGroup(group, 0); err == nil {
			t.Errorf("group %d was accepted", group)
		}
	}
}
