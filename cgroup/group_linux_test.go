package cgroup_test

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/contain/contain/cgroup"
	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/internal/test/testbed/refuse"
)

func TestMain(m *testing.M) { testbed.Main(m) }

func TestExample(t *testing.T) {
	testbed.Cgroup(t) // or skip
	Example()
	own, _ := cgroup.Current()
	if _, err := os.Stat(string(own.Child(fmt.Sprint("example-", os.Getpid())))); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the example's group is still there: %v", err)
	}
}

func start(t *testing.T, g cgroup.Group, o *testbed.Observer, script string) {
	t.Helper()
	pid, err := g.StartProcess(testbed.Fixture(t), o.Argv(script), nil)
	if err != nil {
		t.Fatal(err)
	}
	go syscall.Wait4(pid, nil, 0, nil)
}

// ways are the ways of getting a process into a group.
var ways = map[string]func(*testing.T){
	"clone3": func(*testing.T) {},
	"clone3_refused": func(t *testing.T) {
		runtime.LockOSThread() // the filter goes with this thread when the test ends
		if err := refuse.Calls("clone3"); err != nil {
			t.Fatal(err)
		}
	},
	"killed_at_birth": func(t *testing.T) {
		cgroup.KillAtBirth(t, func(pid int) { syscall.Kill(pid, syscall.SIGKILL) })
	},
}

func TestStartProcessIsInsideFromTheFirstInstruction(t *testing.T) {
	for name, arrange := range ways {
		t.Run(name, func(t *testing.T) {
			g := testbed.Cgroup(t)
			r, w, err := os.Pipe()
			if err != nil {
				t.Fatal(err)
			}
			defer r.Close()
			arrange(t)
			// The shell waits for a line, so a stand-in killed at birth prints nothing.
			in, feed, _ := os.Pipe()
			defer in.Close()
			pid, err := g.StartProcess("/bin/sh", []string{"sh", "-c", `m=$(cat /proc/self/cgroup); read x; echo "$m $0 $V"`, "\xff arg"},
				&syscall.ProcAttr{Env: []string{"V=\xfe", "PATH=/bin:/usr/bin"}, Files: []uintptr{in.Fd(), w.Fd()}})
			w.Close()
			feed.Close()
			if err != nil {
				t.Fatal(err)
			}
			out, _ := io.ReadAll(r)
			syscall.Wait4(pid, nil, 0, nil)
			if want := "/" + path.Base(string(g)) + " \xff arg \xfe\n"; !strings.HasSuffix(string(out), want) {
				t.Errorf("got %q, want it to end in %q", out, want)
			}
			if _, err := g.StartProcess("/no/such/program", []string{"x"}, nil); !errors.Is(err, syscall.ENOENT) || errors.Is(err, cgroup.ErrCannotEnter) {
				t.Errorf("a missing program gave %v", err)
			}
			if _, err := g.Child("absent").StartProcess("/bin/true", []string{"true"}, nil); !errors.Is(err, cgroup.ErrCannotEnter) {
				t.Errorf("a missing group gave %v", err)
			}
		})
	}
}

func TestDestroyEndsNestedGroups(t *testing.T) {
	for name, arrange := range map[string]func(*testing.T){"cgroup.kill": func(*testing.T) {}, "signals": cgroup.WithoutKillFile} {
		t.Run(name, func(t *testing.T) {
			g, o := testbed.Cgroup(t), testbed.Observe(t)
			inner := g.Child("a").Child("b")
			if err := errors.Join(inner.Parent().Create(), inner.Create(), g.Child("empty").Create()); err != nil {
				t.Fatal(err)
			}
			start(t, g, o, "detached [ behead publish headless hang ] publish outer hang")
			start(t, inner, o, "ignore TERM publish inner hang")
			all := []*testbed.Process{o.Await("outer"), o.Await("headless"), o.Await("inner")}
			if pids, err := g.PIDs(); err != nil || len(pids) != 3 || !slices.Contains(pids, all[2].PID) {
				t.Errorf("PIDs = %v, %v", pids, err)
			}
			if err := g.Remove(); !errors.Is(err, syscall.EBUSY) {
				t.Errorf("Remove of a populated group = %v", err)
			}

			arrange(t)
			if err := g.Destroy(testbed.Context(t)); err != nil {
				t.Fatal(err)
			}
			if _, err := os.Stat(string(g)); !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("the group is still there: %v", err)
			}
			for _, p := range all { // a process leaves its group a moment before it is a zombie
				testbed.Await(t, p.Name+" to exit", p.Exited)
			}
		})
	}
}

func TestFreezeHoldsUntilThaw(t *testing.T) {
	g, o := testbed.Cgroup(t), testbed.Observe(t)
	start(t, g, o, "publish member await go touch went")
	o.Await("member")
	if err := g.Freeze(testbed.Context(t)); err != nil {
		t.Fatal(err)
	}
	if events, err := g.Counters("cgroup.events"); err != nil || events["frozen"] != 1 {
		t.Errorf("cgroup.events = %v, %v", events, err)
	}
	o.Tell("go")
	if err := errors.Join(g.Thaw(), g.WaitEmpty(testbed.Context(t))); err != nil || !o.Has("went") {
		t.Errorf("after the thaw: %v; it went on: %t", err, o.Has("went"))
	}
}

func TestOpenRefusesOtherDirectories(t *testing.T) {
	for _, dir := range []string{t.TempDir(), "relative", "/no/such/dir"} {
		if _, err := cgroup.Open(dir); err == nil || !strings.Contains(err.Error(), dir) {
			t.Errorf("Open(%q) = %v", dir, err)
		}
	}
}

// A healthy child can still be short of exec when ForkExec returns. Taking it for
// dead would run the program twice.
func TestOnlyADeadChildIsStillborn(t *testing.T) {
	g, o := testbed.Cgroup(t), testbed.Observe(t)
	start(t, g, o, "sleepers 1 publish parent hang")
	fork := o.Watch("a fork that never calls exec", procfs.Children(o.Await("parent").PID)[0])
	if cgroup.Stillborn(fork.PID) {
		t.Error("it is taken for stillborn while it lives")
	}
	fork.Kill()
	testbed.Await(t, "the fork to die", fork.Exited)
	if !cgroup.Stillborn(fork.PID) {
		t.Error("it is not taken for stillborn when dead")
	}
}
