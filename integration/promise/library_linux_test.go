package promise

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

func play(ctx context.Context, o *testbed.Observer, script string) *contain.Cmd {
	argv := o.Argv(script)
	return contain.CommandContext(ctx, argv[0], argv[1:]...)
}

// newPool returns a pool, and the supervisor that is idle in it.
func newPool(t *testing.T) (*contain.Pool, *testbed.Process) {
	t.Helper()
	pool, o := contain.NewPool(1), testbed.Observe(t)
	t.Cleanup(func() { testbed.Check(t, testbed.Within(t, "the pool to close", pool.Close)) })
	cmd := play(t.Context(), o, "publish leader await exit")
	cmd.Pool = pool
	testbed.Check(t, cmd.Start())
	supervisor := o.Supervisor(o.Await("leader").PID)
	o.Tell("exit")
	testbed.Check(t, testbed.Within(t, "the first run", cmd.Wait))
	if supervisor.Exited() {
		t.Fatal("the pool kept no supervisor")
	}
	return pool, supervisor
}

// inNamespaces reports whether the test is PID 1 of namespaces of its own. If
// not, it runs the test again there.
func inNamespaces(t *testing.T) bool {
	t.Helper()
	const mark = "CONTAIN_TEST_IN_NAMESPACES"
	if os.Getenv(mark) != "" && os.Getpid() == 1 {
		return true
	}
	testbed.NeedMounts(t)
	self, err := os.Executable()
	testbed.Check(t, err)
	cmd := exec.Command(self, "-test.v", "-test.timeout=100s", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), mark+"=1", "CONTAIN_TEST_BIN="+filepath.Dir(testbed.Fixture(t)), "TMPDIR="+testbed.Dir(t))
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID, Setsid: true}
	output, err := testbed.Under(t, cmd, "mount proc /proc rw").CombinedOutput()
	if err != nil || !bytes.Contains(output, []byte("--- PASS: "+t.Name()+" ")) {
		t.Errorf("%v:\n%s", err, output)
	}
	return false
}

func TestFailedStartDoesNotWaitForAStuckSupervisor(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(*contain.Cmd){
		"checksum": func(c *contain.Cmd) { c.SHA256 = make([]byte, 32) },
		"name":     func(c *contain.Cmd) { c.Name = "no/name" },
		"place":    func(c *contain.Cmd) { c.Backend, c.CgroupParent = report.Cgroup, "/no/such/cgroup" },
	} {
		start := func(t *testing.T, o *testbed.Observer, stick func(*contain.Cmd)) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			cmd := play(ctx, o, "touch ran")
			spoil(cmd)
			stick(cmd)
			if err := testbed.Within(t, "Start to return", cmd.Start); err == nil || cmd.Result.Error == nil || o.Has("ran") {
				t.Errorf("Start gave %v and %+v", err, cmd.Result)
			}
		}
		t.Run(name+"/frozen_in_a_pool", func(t *testing.T) {
			t.Parallel()
			freezer := testbed.Cgroup(t)
			pool, supervisor := newPool(t)
			testbed.Check(t, freezer.Add(supervisor.PID))
			testbed.Check(t, freezer.Freeze(testbed.Context(t)))
			start(t, testbed.Observe(t), func(c *contain.Cmd) { c.Pool = pool })
		})
		t.Run(name+"/never_comes_up", func(t *testing.T) {
			t.Parallel()
			o := testbed.Observe(t)
			testbed.WriteProgram(t, o.Path("stuck"), []byte("#!/bin/sh\nexec "+strings.Join(o.Argv("hang"), " ")))
			t.Cleanup(func() {
				for _, pid := range procfs.Children(os.Getpid()) {
					if line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)); bytes.Contains(line, []byte(o.Dir)) {
						t.Error("the supervisor was left running")
						o.Watch("supervisor", pid).Kill()
					}
				}
			})
			start(t, o, func(c *contain.Cmd) { c.Supervisor = o.Path("stuck") })
		})
	}
}

func TestNothingCarriesOverInAPool(t *testing.T) {
	t.Parallel()
	for _, backend := range []report.Backend{"", report.Subreaper, report.Pgroup} {
		t.Run("then_"+string(backend), func(t *testing.T) {
			pool, _ := newPool(t)
			o := testbed.Observe(t)
			// With no environment, group or parent, this one is beyond that back end.
			leaky := play(t.Context(), o, "call [ daemon [ publish escapee hang ] ] await exit")
			leaky.Pool, leaky.Backend = pool, report.Pgroup
			testbed.Check(t, leaky.Start())
			escapee := o.Await("escapee")
			o.Tell("exit")
			testbed.Check(t, testbed.Within(t, "the run that leaks", leaky.Wait))
			leaked := !escapee.Exited()

			next := play(t.Context(), o, "say hello")
			next.Pool, next.Backend, next.Leftovers = pool, backend, contain.FailLeftovers
			if err := testbed.Within(t, "the next run", next.Run); err != nil || next.Result.LeftoverCount > 0 || next.Result.Killed {
				t.Errorf("the next run gave %v, with the leftovers %v", err, next.Result.Leftovers)
			}
			if leaked && escapee.Exited() {
				t.Error("the next run ended a process that was not its own")
			}
		})
	}
}

// A host with a reaper of its own frees a dead supervisor's PID for its next child.
func TestSuccessorToASupervisorsPIDIsLeftAlone(t *testing.T) {
	t.Parallel()
	if !inNamespaces(t) {
		return
	}
	for name, use := range map[string]func(*testing.T, *contain.Pool) error{
		"run": func(t *testing.T, pool *contain.Pool) error {
			cmd := play(t.Context(), testbed.Observe(t), "exit 0")
			cmd.Pool = pool
			return cmd.Run()
		},
		"close": func(_ *testing.T, pool *contain.Pool) error { return pool.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			pool, supervisor := newPool(t)
			supervisor.Kill()
			testbed.Await(t, "the supervisor to be reaped", func() bool {
				_, _ = unix.Wait4(-1, nil, unix.WNOHANG, nil)
				return supervisor.Gone()
			})
			var child *exec.Cmd
			testbed.Await(t, "a child to get the supervisor's PID", func() bool {
				// The counter is this namespace's own.
				testbed.Check(t, os.WriteFile("/proc/sys/kernel/ns_last_pid", []byte(strconv.Itoa(supervisor.PID-1)), 0))
				child = exec.Command("sleep", "100")
				testbed.Start(t, child)
				if child.Process.Pid != supervisor.PID {
					child.Process.Kill()
					child.Wait()
				}
				return child.Process.Pid == supervisor.PID
			})
			successor := testbed.Observe(t).Watch("the successor", supervisor.PID)
			successor.Suspend(t) // so that SIGCONT shows too

			used := make(chan error, 1)
			go func() { used <- use(t, pool) }()
			testbed.Await(t, "the pool", func() bool { return len(used) > 0 || !successor.Suspended() })
			if !successor.Suspended() {
				t.Error("the successor was signalled")
			}
			successor.Kill()
			testbed.Check(t, testbed.Receive(t, "the pool", used))
			if err := child.Wait(); child.ProcessState == nil {
				t.Errorf("the successor's status was taken: %v", err)
			}
		})
	}
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestReportFileAndResultAgree(t *testing.T) {
	t.Parallel()
	if !inNamespaces(t) {
		return
	}
	// start runs a leader that exits, with a last word, when it is told to.
	start := func(t *testing.T, adjust func(*contain.Cmd)) (o *testbed.Observer, cmd *contain.Cmd, leader *testbed.Process) {
		o = testbed.Observe(t)
		cmd = play(t.Context(), o, "publish leader await exit say last")
		cmd.ReportPath, cmd.TempDirEnv, cmd.TempDirLink = o.Path("report"), []string{"SCRATCH"}, o.Path("scratch")
		adjust(cmd)
		testbed.Check(t, cmd.Start())
		return o, cmd, o.Await("leader")
	}
	scratch := func(t *testing.T, o *testbed.Observer) string {
		dir, err := os.Readlink(o.Path("scratch"))
		testbed.Check(t, err)
		return dir
	}
	// A mount point cannot be removed, even by root.
	obstruct := func(t *testing.T, dir string) {
		point := filepath.Join(dir, "mounted")
		os.MkdirAll(point, 0o700)
		if err := unix.Mount("tmpfs", point, "tmpfs", 0, "size=4k"); err != nil {
			t.Error(err)
		}
		t.Cleanup(func() { unix.Unmount(point, 0) })
	}
	// agree checks that the file, the Result and the error all tell of the failure, or none does.
	agree := func(t *testing.T, cmd *contain.Cmd, failure syscall.Errno) (told bool) {
		t.Helper()
		err := testbed.Within(t, "Wait", cmd.Wait)
		written, _ := json.Marshal(testbed.ReadReport(t, cmd.ReportPath))
		returned, _ := json.Marshal(cmd.Result)
		if !bytes.Equal(written, returned) {
			t.Errorf("the file has\n%s\nand the Result\n%s", written, returned)
		}
		told = strings.Contains(fmt.Sprint(err), failure.Error())
		if told != bytes.Contains(written, []byte(failure.Error())) {
			t.Errorf("Wait gave %q, and the file has\n%s", fmt.Sprint(err), written)
		}
		return told
	}

	for name, end := range map[string]func(*testbed.Observer, *testbed.Process){
		"directory_stays":                func(o *testbed.Observer, _ *testbed.Process) { o.Tell("exit") },
		"directory_stays_after_a_rescue": func(o *testbed.Observer, leader *testbed.Process) { o.Supervisor(leader.PID).Kill() },
	} {
		t.Run(name, func(t *testing.T) {
			o, cmd, leader := start(t, func(*contain.Cmd) {})
			obstruct(t, scratch(t, o))
			end(o, leader)
			if !agree(t, cmd, unix.EBUSY) {
				t.Error("the failure was not told")
			}
		})
	}
	// This fails only a second removal, if there is one, after the output has been delivered.
	t.Run("directory_comes_back", func(t *testing.T) {
		var dir string
		supervisors := make(chan *testbed.Process, 1)
		late := sync.OnceFunc(func() {
			supervisor := <-supervisors
			// The first removal may be waiting for this very write.
			for limit := time.Now().Add(testbed.Margin); time.Now().Before(limit); time.Sleep(time.Millisecond) {
				if _, err := os.Stat(dir); err != nil && supervisor.Asleep() {
					break
				}
			}
			obstruct(t, dir)
		})
		o, cmd, leader := start(t, func(c *contain.Cmd) {
			c.Stdout = writerFunc(func(p []byte) (int, error) { late(); return len(p), nil })
		})
		dir = scratch(t, o)
		supervisors <- o.Supervisor(leader.PID)
		o.Tell("exit")
		agree(t, cmd, unix.EBUSY)
	})
	t.Run("last_event_is_refused", func(t *testing.T) {
		fd, err := unix.MemfdCreate("events", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
		testbed.Check(t, err)
		defer unix.Close(fd)
		events := fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), fd)
		o, cmd, _ := start(t, func(c *contain.Cmd) { c.EventsPath = events })
		testbed.Await(t, "the first event", func() bool { return testbed.Read(t, events) != "" })
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_GROW)
		testbed.Check(t, err)
		o.Tell("exit")
		if !agree(t, cmd, unix.EPERM) {
			t.Error("the failure was not told")
		}
	})
}
