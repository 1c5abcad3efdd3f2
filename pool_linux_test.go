package contain_test

import (
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/contain/contain"
	"github.com/contain/contain/cgroup"
	"github.com/contain/contain/internal/state/registry"
	"github.com/contain/contain/internal/test/testbed"
)

func newPool(t *testing.T) *contain.Pool {
	leavesNothing(t)
	pool := contain.NewPool(1)
	t.Cleanup(func() { pool.Close() })
	return pool
}

// pooled runs a script through the pool, and returns its supervisor's PID and its output.
func pooled(t *testing.T, pool *contain.Pool, script string) (supervisor int, out string) {
	t.Helper()
	cmd := contain.Command("sh", "-c", "echo $PPID; "+script)
	cmd.Pool = pool
	output, err := cmd.Output()
	if _, scanErr := fmt.Sscan(string(output), &supervisor); err != nil || scanErr != nil {
		t.Fatalf("got %q, %v", output, err)
	}
	_, out, _ = strings.Cut(string(output), "\n")
	return supervisor, out
}

func TestPoolReusesASupervisorAndNothingElse(t *testing.T) {
	pool := newPool(t)
	const script = `pwd -P; echo "$FLAVOUR"; ls /proc/$$/fd`
	first, _ := pooled(t, pool, script)

	heavy, _ := play(t, "detached [ hang ] spin 200ms")
	heavy.Pool, heavy.Linger, heavy.Timeout, heavy.ExtraFiles = pool, contain.NoLinger, 10*time.Second, []*os.File{os.Stdin}
	if err := heavy.Run(); err != nil || heavy.Result.LeftoverCount != 1 {
		t.Fatalf("Run = %v, Result %+v", err, heavy.Result)
	}
	light := contain.Command("true")
	light.Pool = pool
	cpu := func(c *contain.Cmd) time.Duration {
		return c.Result.Usage.CPUUser.Duration + c.Result.Usage.CPUSystem.Duration
	}
	if err := light.Run(); err != nil || light.Result.LeftoverCount != 0 || cpu(light) >= cpu(heavy) {
		t.Errorf("Run = %v, Result %+v", err, light.Result)
	}

	t.Chdir("/usr")
	t.Setenv("FLAVOUR", "new")
	if last, out := pooled(t, pool, script); last != first || out != "/usr\nnew\n0\n1\n2\n" {
		t.Errorf("supervisor %d, then %d, which showed %q", first, last, out)
	}
}

// A restart from inside a workload asks the supervisor of what it replaces to start its keeper.
func TestPooledSupervisorStartsNoSuccessor(t *testing.T) {
	dir := testbed.Dir(t)
	t.Setenv("CONTAIN_STATE_DIR", dir+"/state")
	testbed.WriteProgram(t, dir+"/keeper", []byte("#!/bin/sh\necho started >&0\n"))
	cmd, _ := play(t, "hang")
	cmd.Pool, cmd.Name = newPool(t), "pooled"
	testbed.Check(t, cmd.Start())
	var keeper *os.File
	err := registry.With(cmd.Name, func(entry registry.Entry) (err error) {
		keeper, err = entry.Replace(t.Context(), dir+"/keeper")
		return err
	})
	testbed.Check(t, cmd.Process.Kill())
	_ = cmd.Wait() // which tells of the kill
	testbed.Check(t, err)
	defer keeper.Close()
	var said []byte
	if err := testbed.Within(t, "the restart to be turned away", func() (err error) { said, err = io.ReadAll(keeper); return err }); err != nil || len(said) > 0 {
		t.Errorf("a keeper said %q, %v", said, err)
	}
}

func TestPoolReplacesADeadSupervisor(t *testing.T) {
	pool := newPool(t)
	for range 20 { // it may be dead, or only dying
		pid, _ := pooled(t, pool, "")
		testbed.Observe(t).Watch("supervisor", pid).Kill()
	}
	pooled(t, pool, "")
}

func TestBusyPoolDoesNotBlockAndCloseLeavesTheBusy(t *testing.T) {
	pool := newPool(t)
	busy, o := play(t, "publish leader await exit")
	busy.Pool = pool
	start(t, busy)
	o.Await("leader")
	o.Supervisor(busy.Process.Pid)
	pooled(t, pool, "")

	pool.Close()
	o.Tell("exit")
	if err := wait(t, busy); err != nil {
		t.Error(err)
	}
	o.AssertGone()
	late := contain.Command("true")
	late.Pool = pool
	if err := late.Run(); err == nil || !strings.Contains(err.Error(), "closed") {
		t.Errorf("after Close: %v", err)
	}
}

func TestPoolMakesItsNextCgroupAhead(t *testing.T) {
	testbed.Cgroup(t) // which shows that one can be made
	pool := newPool(t)
	run := func() (supervisor int, group string) {
		supervisor, out := pooled(t, pool, "grep ^0:: /proc/self/cgroup")
		return supervisor, path.Base(path.Dir(out))
	}
	// The spare is the one cgroup that this process holds open between runs.
	awaitSpare := func() (spare cgroup.Group) {
		testbed.Await(t, "a spare cgroup", func() bool {
			links, _ := filepath.Glob("/proc/self/fd/*")
			return slices.ContainsFunc(links, func(link string) bool {
				target, _ := os.Readlink(link)
				spare = cgroup.Group(target)
				_, err := cgroup.Open(spare.File("leaf"))
				return err == nil
			})
		})
		return spare
	}
	run()
	spare := awaitSpare()
	if _, used := run(); used != path.Base(string(spare)) {
		t.Errorf("it ran in %s, and not in %s", used, spare)
	}

	spare = awaitSpare()
	testbed.Check(t, spare.Remove())
	supervisor, used := run()
	if !strings.HasPrefix(used, "contain-") || used == path.Base(string(spare)) {
		t.Errorf("it ran in %s, after %s was removed", used, spare)
	}

	spare = awaitSpare()
	testbed.Check(t, syscall.Kill(supervisor, syscall.SIGKILL))
	pool.Close()
	if _, err := os.Stat(string(spare)); err == nil {
		t.Errorf("%s outlasted the pool", spare)
	}
}

func TestPoolFollowsItsHost(t *testing.T) {
	pool := newPool(t)
	before, _ := pooled(t, pool, "")
	defer syscall.Umask(syscall.Umask(0o071))
	if after, out := pooled(t, pool, "umask"); after == before || out != "0071\n" {
		t.Errorf("supervisor %d, then %d, which had the umask %q", before, after, out)
	}
	testbed.NeedRoot(t)
	testbed.Check(t, syscall.Setresgid(testbed.Nobody, testbed.Nobody, 0))
	defer syscall.Setresgid(0, 0, 0)
	if _, out := pooled(t, pool, "id -g"); out != fmt.Sprintln(testbed.Nobody) {
		t.Errorf("the command had the group %q", out)
	}
}
