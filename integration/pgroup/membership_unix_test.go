//go:build unix

package pgroup_test

import (
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

// unmarked runs args with no environment, in the same process.
func unmarked(args []string) []string { return append([]string{"/usr/bin/env", "-i"}, args...) }

// Each escapee can be found in one way alone, so each way is tested by itself.
func TestEachClueAgainstEachEnding(t *testing.T) {
	const escapee = "ignore TERM publish escapee hang"
	clues := []struct {
		name, script string
		marked       bool
		needsLeader  bool // the clue is lost if the leader exits first
	}{
		{name: "group", script: "call [ child [ " + escapee + " ] ]"},
		{name: "ancestry", script: "detached [ " + escapee + " ]", needsLeader: runtime.GOOS != "darwin"},
		{name: "mark", script: "call [ detached [ " + escapee + " ] ]", marked: true},
	}
	endings := []struct {
		reason report.Reason
		act    func(o *testbed.Observer, host, supervisor *testbed.Process)
	}{
		{report.Exit, func(o *testbed.Observer, _, _ *testbed.Process) { o.Tell("exit") }},
		{report.Canceled, func(_ *testbed.Observer, host, _ *testbed.Process) { host.Signal(syscall.SIGTERM) }},
		{report.LeaseLost, func(_ *testbed.Observer, host, _ *testbed.Process) { host.Kill() }},
		{report.SupervisorLost, func(_ *testbed.Observer, _, supervisor *testbed.Process) { supervisor.Kill() }},
	}
	for _, clue := range clues {
		for _, ending := range endings {
			t.Run(clue.name+"/"+string(ending.reason), func(t *testing.T) {
				t.Parallel()
				o := testbed.Observe(t)
				args := o.Argv(clue.script + " on USR1 [ touch heard ] publish leader await exit")
				if !clue.marked {
					args = unmarked(args)
				}
				w := wrap(t, "--grace 50ms", args).start()
				leader, escapee := o.Await("leader"), o.Await("escapee")
				host := o.Watch("contain", w.Process.Pid)
				host.Signal(syscall.SIGUSR1)
				testbed.Await(t, "contain to show that it knows the leader", func() bool { return o.Has("heard") })
				ending.act(o, host, o.Watch("supervisor", find(t, leader.PID).Parent))
				w.wait()
				result := w.expect(ending.reason)

				assertDead(t, leader)
				if clue.needsLeader && ending.reason == report.Exit {
					assertAlive(t, escapee)
					return
				}
				assertDead(t, escapee)
				if left := result.Leftovers; len(left) != 1 || left[0].PID != escapee.PID || left[0].Name != "fixture" {
					t.Errorf("the leftovers are %+v, want pid %d", left, escapee.PID)
				}
			})
		}
	}
}

func TestLeaderStaysUnreapedUntilTheEnd(t *testing.T) {
	o := testbed.Observe(t)
	cmd := command(t, o, "child [ publish child await done ] publish leader await exit exit 3")
	cmd.Leftovers = contain.WaitLeftovers
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	leader, child := o.Await("leader"), o.Await("child")
	o.Tell("exit")
	testbed.Await(t, "the supervisor to see the leader's exit", func() bool { return cmd.Process.Signal(syscall.Signal(0)) != nil })
	if !leader.Exited() || leader.Gone() {
		t.Error("the leader should be a zombie while its group has members")
	}
	assertAlive(t, child)
	o.Tell("done")
	testbed.Within(t, "Wait", cmd.Wait)
	if !leader.Gone() || cmd.ProcessState.ExitCode() != 3 || cmd.Result.Killed {
		t.Errorf("reaped: %t; result: %+v", leader.Gone(), cmd.Result)
	}
}

func TestStrangersAreLeftAlone(t *testing.T) {
	o := testbed.Observe(t)
	// A daemon from before the workload, which runs a job with its client's environment.
	jobs, submit, _ := os.Pipe()
	defer submit.Close()
	defer jobs.Close()
	server := exec.Command("sh", append([]string{"-c", `read -r mark; CONTAIN_MARK=$mark "$@"; :`, "sh"}, o.Argv("publish job hang")...)...)
	server.Stdin = jobs
	launch(t, server)
	testbed.Await(t, "the system's clock to tick", func() bool {
		probe := exec.Command("true")
		probe.Start()
		defer probe.Wait()
		return find(t, probe.Process.Pid).Birth > find(t, server.Process.Pid).Birth
	})

	w := wrap(t, "", append([]string{"sh", "-c", `echo "$CONTAIN_MARK"; exec "$@"`, "sh"}, o.Argv("publish leader await exit")...))
	w.Stdout = submit
	w.start()
	o.Await("leader")
	job := o.Await("job")
	if env, _ := find(t, job.PID).Environ(); !slices.ContainsFunc(env, func(e string) bool { return strings.HasPrefix(e, "CONTAIN_MARK=") && !strings.HasSuffix(e, "=") }) {
		t.Fatalf("the job has no mark: %q", env)
	}
	wrap(t, "", o.Argv("call [ detached [ publish neighbour hang ] ] hang")).start()
	neighbour := o.Await("neighbour")

	o.Tell("exit")
	w.wait()
	if result := w.expect(report.Exit); result.LeftoverCount != 0 {
		t.Errorf("the leftovers are %+v", result.Leftovers)
	}
	assertAlive(t, job, neighbour)
}

func TestNestedWorkloadKeepsTheOuterMark(t *testing.T) {
	o := testbed.Observe(t)
	inner := wrap(t, "", o.Argv("call [ detached [ publish escapee hang ] ] publish leader hang"))
	w := wrap(t, "", slices.Concat([]string{"sh", "-c", `"$@" & read -r _; :`, "sh"}, inner.Args))
	hold, _ := w.StdinPipe()
	w.start()
	leader, escapee := o.Await("leader"), o.Await("escapee")

	// With both of the inner owners gone, only the outer workload is left to end these.
	supervisor := o.Watch("inner supervisor", find(t, leader.PID).Parent)
	host := o.Watch("inner host", find(t, supervisor.PID).Parent)
	host.Signal(syscall.SIGSTOP)
	awaitStopped(t, host)
	supervisor.Kill()
	host.Kill()
	testbed.Await(t, "the inner owners to die", func() bool { return host.Exited() && supervisor.Exited() })
	assertAlive(t, leader, escapee)

	hold.Close()
	w.wait()
	w.expect(report.Exit)
	assertDead(t, leader, escapee)
}
