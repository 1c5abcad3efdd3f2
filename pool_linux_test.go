package contain_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/test/testbed"
)

func newPool(t *testing.T, size int) *contain.Pool {
	leavesNothing(t)
	pool := contain.NewPool(size)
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
	pool := newPool(t, 1)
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

func TestPoolReplacesADeadSupervisor(t *testing.T) {
	pool := newPool(t, 1)
	for range 20 { // it may be dead, or only dying
		pid, _ := pooled(t, pool, "")
		testbed.Observe(t).Watch("supervisor", pid).Kill()
	}
	pooled(t, pool, "")
}

func TestBusyPoolDoesNotBlockAndCloseLeavesTheBusy(t *testing.T) {
	pool := newPool(t, 1)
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
