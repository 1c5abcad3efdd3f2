package sandbox_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/contain/contain"
	"github.com/contain/contain/integration/gauntlet"
	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

// Both are stopped first, so that neither can clean up after the other.
var killBoth = gauntlet.Ending{
	Name: "kill_both", Status: -int(syscall.SIGKILL), KillsHost: true, KeepsCgroup: true,
	Act: func(c *gauntlet.Cell) {
		c.Host.Signal(syscall.SIGSTOP)
		c.Supervisor.Signal(syscall.SIGSTOP)
		c.Supervisor.Kill()
		c.Host.Kill()
	},
}

func TestGauntletUnprivileged(t *testing.T) {
	needSandbox(t)
	gauntlet.Run(t, gauntlet.Config{
		Flags: []string{"--pid-namespace", "--backend", "subreaper"}, Backend: report.Subreaper, Unprivileged: true,
		Endings: append([]gauntlet.Ending{killBoth}, gauntlet.Endings...),
	})
}

func TestGauntletOnCgroup(t *testing.T) {
	needSandbox(t)
	gauntlet.Run(t, gauntlet.Config{
		Flags: []string{"--pid-namespace", "--cgroup-parent", string(testbed.Cgroup(t))}, Backend: report.Cgroup,
		Endings: append([]gauntlet.Ending{killBoth}, gauntlet.Endings...),
	})
}

func TestNamespaceFromInside(t *testing.T) {
	eachUser(t, func(t *testing.T, c caller) {
		dir := testbed.Dir(t)
		id := expect(t, c.command(dir, "id", "-u"), 0)
		script := `id -u; [ $$ -gt 1 ] && [ $PPID = 1 ] && [ "$(cat /proc/$$/comm)" = sh ] && cat /proc/1/comm && exit 7`
		expect(t, c.run(t, dir, "--pid-namespace", "sh", "-c", script), 7, id+"contain-init\n")
	})
}

// The init must be invisible in what a process inherits.
func TestNamespaceChangesNothingInherited(t *testing.T) {
	eachUser(t, func(t *testing.T, c caller) {
		const outer = `trap '' HUP; umask 027; ulimit -Sn 300; exec 7</dev/null 0<&-; exec "$@"`
		const inner = `grep -E '^(Sig(Ign|Blk)|Umask|Cap(Inh|Prm|Eff|Amb)|NoNewPrivs)' /proc/self/status; ulimit -n; ls /proc/self/fd; pwd; env`
		dir := testbed.Dir(t)
		inherited := func(flags ...string) string {
			run := c.run(t, dir, append(flags, "sh", "-c", inner)...)
			return expect(t, c.command(dir, append([]string{"sh", "-c", outer, "sh"}, run.Args...)...), 0, "\n7\n", "\n300\n")
		}
		if plain, inside := inherited(), inherited("--pid-namespace"); inside != plain {
			t.Errorf("in the namespace:\n%s\nwithout:\n%s", inside, plain)
		}
	})
}

func TestInitIgnoresItsWorkload(t *testing.T) {
	script := `[ "$(cat /proc/$PPID/comm)" = contain-init ] || exit 1
		for s in HUP INT QUIT ABRT KILL SEGV PIPE TERM STOP; do kill -$s $PPID; done; sh -c 'exit 0'; exit 7`
	for _, flag := range []string{"--pid-namespace", "--sandbox"} {
		expect(t, caller{}.run(t, testbed.Dir(t), flag, "sh", "-c", script), 7)
	}
}

func TestNamespaceUsesHostPIDs(t *testing.T) {
	needSandbox(t)
	cmd := contain.Command("sh", "-c", `trap 'exit 5' USR1; sleep 110 & echo; wait`)
	cmd.PIDNamespace, cmd.Timeout, cmd.Linger = true, testbed.Patience(), contain.NoLinger
	stdout, err := cmd.StdoutPipe()
	testbed.Check(t, err)
	testbed.Check(t, cmd.Start())
	defer cmd.Process.Kill() //nolint:errcheck // in case the test fails first
	_, err = bufio.NewReader(stdout).ReadString('\n')
	testbed.Check(t, err)

	observer := testbed.Observe(t)
	observer.Watch("leader", cmd.Process.Pid)
	children := procfs.Children(cmd.Process.Pid)
	if len(children) != 1 {
		t.Fatalf("process %d has the children %v, and so is not the leader", cmd.Process.Pid, children)
	}
	sleeper := observer.Watch("sleeper", children[0])
	testbed.Check(t, cmd.Process.Signal(syscall.SIGUSR1))
	_ = cmd.Wait()
	observer.AssertGone()
	if left := cmd.Result.Leftovers; cmd.ProcessState.ExitCode() != 5 || len(left) != 1 || left[0].PID != sleeper.PID {
		t.Errorf("%v with the leftovers %+v, want status 5 and process %d alone", cmd.ProcessState, left, sleeper.PID)
	}
}

func TestInitHoldsNoStreamOpen(t *testing.T) {
	needSandbox(t)
	cmd := contain.Command("sh", "-c", "exec >&-; exec sleep 110")
	cmd.PIDNamespace = true
	stdout, err := cmd.StdoutPipe()
	testbed.Check(t, err)
	testbed.Check(t, cmd.Start())
	defer cmd.Wait()         //nolint:errcheck // it is killed
	defer cmd.Process.Kill() //nolint:errcheck // likewise
	testbed.Check(t, testbed.Within(t, "the end of the output", func() error { _, err := io.ReadAll(stdout); return err }))
}

func TestIsolatedEndings(t *testing.T) {
	for name, c := range map[string]caller{"--pid-namespace": {}, "--sandbox": {}, "--sandbox=true": {without: "namespaces"}} {
		t.Run(name, func(t *testing.T) {
			dir := testbed.Dir(t)
			run := c.sandbox
			if name == "--pid-namespace" {
				run = c.run
			}
			expect(t, run(t, dir, name, "./missing"), 127, "./missing")
			testbed.Check(t, os.WriteFile(dir+"/data", nil, 0o644))
			expect(t, run(t, dir, name, "./data"), 126, "permission denied")
			expect(t, run(t, dir, name, writeFile(t, dir+"/script", "exit 9")), 9)

			crash := run(t, dir, name, "sh", "-c", "kill -SEGV $$")
			expect(t, crash, -1)
			if status, _ := crash.ProcessState.Sys().(syscall.WaitStatus); status.Signal() != syscall.SIGSEGV {
				t.Errorf("a crash ended contain with %v", crash.ProcessState)
			}
		})
	}
}

func TestCredential(t *testing.T) {
	needSandbox(t)
	if os.Geteuid() != 0 {
		testbed.SkipFor(t, testbed.VM, "needs root")
	}
	for _, sandbox := range []*contain.Sandbox{nil, {}} {
		cmd := contain.Command("sh", "-c", `id -u; id -G; touch "$TMPDIR/file"`)
		cmd.Dir, cmd.PIDNamespace, cmd.Sandbox, cmd.TempDirEnv = testbed.Dir(t), true, sandbox, []string{"TMPDIR"}
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: testbed.Nobody, Gid: 7, Groups: []uint32{8}}}
		if got, err := cmd.CombinedOutput(); err != nil || string(got) != fmt.Sprintf("%d\n7 8\n", testbed.Nobody) {
			t.Errorf("sandbox %v: %q, %v", sandbox, got, err)
		}
	}
}

// The init lives in the workload's cgroup, and must outlast its running out of processes.
func TestLimitsLeaveTheInitStanding(t *testing.T) {
	testbed.NeedVM(t, "needs the pids controller")
	const script = `
import os, signal
children = []
try:
    while len(children) < 100:
        pid = os.fork()
        if pid == 0:
            signal.alarm(100)
            signal.pause()
        children.append(pid)
except BlockingIOError:
    print("refused")
    raise SystemExit(7)`
	expect(t, caller{root: true}.sandbox(t, testbed.Dir(t), "--pids", "16", "python3", "-c", script), 7, "refused")
}

func TestSocketActivation(t *testing.T) {
	c, dir := caller{}, testbed.Dir(t)
	activated := func(flag string) *exec.Cmd {
		run := c.run(t, dir, flag, "sh", "-c", `[ "$LISTEN_PID" = $$ ] && [ $PPID = 1 ] && cat <&3`)
		return c.command(dir, append([]string{"sh", "-c", `echo passed >f; LISTEN_PID=$$ LISTEN_FDS=1 exec "$@" 3<f`, "sh"}, run.Args...)...)
	}
	expect(t, activated("--pid-namespace"), 0, "passed")
	expect(t, activated("--sandbox"), 125, "cannot be socket-activated")
}
