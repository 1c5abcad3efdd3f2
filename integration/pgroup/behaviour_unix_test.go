//go:build unix

package pgroup_test

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

func TestStatusAndUsage(t *testing.T) {
	cmd := command(t, testbed.Observe(t), "call [ spin 20ms ] exit 9")
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != 9 {
		t.Fatal(err)
	}
	result := cmd.Result
	if want := (report.Guarantees{EndsWithHost: true}); result.Guarantees != want {
		t.Errorf("the guarantees are %+v, want %+v", result.Guarantees, want)
	}
	used := cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	if usage := result.Usage; used == 0 || usage.CPUUser == nil || usage.CPUUser.Duration+usage.CPUSystem.Duration != used {
		t.Errorf("the leader used %v, and the workload %+v", used, usage)
	}
}

func TestLeftoverIsDescribed(t *testing.T) {
	o := testbed.Observe(t)
	cmd := command(t, o, "detached [ listen server hang ] await server.port")
	cmd.Linger = contain.NoLinger
	if err := cmd.Run(); err != nil || cmd.Result.LeftoverCount != 1 {
		t.Fatalf("got %v, and the leftovers %+v", err, cmd.Result.Leftovers)
	}
	if left := cmd.Result.Leftovers[0]; !left.Escaped || (len(left.Ports) == 1) != (runtime.GOOS == "linux") {
		t.Errorf("got %+v", left)
	}
}

func TestUsageIsNullWithOrphans(t *testing.T) {
	cmd := command(t, testbed.Observe(t), "child [ publish child hang ] await child.pid")
	cmd.Linger = contain.NoLinger
	if err := cmd.Run(); err != nil || cmd.Result.Usage.CPUUser != nil {
		t.Errorf("got %v, and the usage %+v", err, cmd.Result.Usage)
	}
}

func TestWrapperDiesOfTheLeadersSignal(t *testing.T) {
	for _, sig := range []syscall.Signal{syscall.SIGSEGV, syscall.SIGUSR1, syscall.SIGQUIT, syscall.SIGKILL} {
		w := wrap(t, "", []string{"sh", "-c", "ulimit -c 0; kill -" + strconv.Itoa(int(sig)) + " $$"}).start()
		if status := w.wait(); status.Signal() != sig || status.CoreDump() {
			t.Errorf("%v: contain ended with %#x", sig, status)
		}
		w.expect(report.Signal)
	}
}

func TestEachMemberGetsTheStopSignalOnceAndItsGrace(t *testing.T) {
	o := testbed.Observe(t)
	member := func(name string) string {
		return "[ on TERM [ say " + name + " touch " + name + ".told ] publish " + name + " raise STOP await enough ]"
	}
	var output strings.Builder
	cmd := command(t, o, "child "+member("inside")+" call [ detached "+member("outside")+" ] publish leader hang")
	cmd.Stdout, cmd.Grace = &output, time.Hour
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	leader, inside, outside := o.Await("leader"), o.Await("inside"), o.Await("outside")
	awaitStopped(t, inside, outside)
	if err := cmd.Cancel(); err != nil {
		t.Fatal(err)
	}
	testbed.Await(t, "the handlers to run, and the leader to die", func() bool {
		return o.Has("inside.told") && o.Has("outside.told") && leader.Exited()
	})
	assertAlive(t, inside, outside)
	o.Tell("enough")
	testbed.Within(t, "the grace to end with the last member", cmd.Wait)
	assertDead(t, inside, outside)
	if got := output.String(); strings.Count(got, "inside") != 1 || strings.Count(got, "outside") != 1 || cmd.Result.Killed {
		t.Errorf("the handlers printed %q; killed: %t", got, cmd.Result.Killed)
	}
}

func TestTimeouts(t *testing.T) {
	for reason, flags := range map[report.Reason]string{report.Timeout: "--timeout 100ms", report.Idle: "--idle-timeout 100ms --idle-on cpu,io"} {
		w := wrap(t, flags, []string{"sleep", "100"}).start()
		if status, result := w.wait(), w.expect(reason); status.ExitStatus() != 124 || result.TreeCount != 1 {
			t.Errorf("%s: status %#x, tree %+v", flags, status, result.Tree)
		}
	}
}

func TestEscapeesWorkIsActivity(t *testing.T) {
	o := testbed.Observe(t)
	script := fmt.Sprintf("detached [ spin %v ]", testbed.Margin+time.Second)
	wrap(t, "--leftovers wait --idle-on cpu --idle-timeout "+testbed.Margin.String(), o.Argv(script)).start().expect(report.Exit)
}

func TestLeaseOnAProcess(t *testing.T) {
	o := testbed.Observe(t)
	holder := command(t, o, "await release")
	if err := holder.Start(); err != nil {
		t.Fatal(err)
	}
	w := wrap(t, "--lease-pid "+strconv.Itoa(holder.Process.Pid), o.Argv("publish leader hang")).start()
	leader := o.Await("leader")
	o.Tell("release")
	holder.Wait()
	w.expect(report.LeaseLost)
	assertDead(t, leader)
}

func TestLeaseOnAPipeLeavesItsDataAlone(t *testing.T) {
	o := testbed.Observe(t)
	lease, holder, _ := os.Pipe()
	defer lease.Close()
	defer holder.Close()
	holder.WriteString("unread")
	w := wrap(t, "--lease-fd 3", o.Argv("publish leader hang"))
	w.ExtraFiles = []*os.File{lease}
	w.start()
	leader := o.Await("leader")
	holder.Close()
	w.expect(report.LeaseLost)
	assertDead(t, leader)
	if n, _ := lease.Read(make([]byte, 16)); n != len("unread") {
		t.Errorf("%d bytes were left in the pipe", n)
	}
}

func TestKeptLeftoversOutliveTheHost(t *testing.T) {
	o := testbed.Observe(t)
	w := wrap(t, "--leftovers keep", o.Argv("detached [ publish kept await done ] publish leader await exit")).start()
	leader, kept := o.Await("leader"), o.Await("kept")
	supervisor := o.Watch("supervisor", find(t, leader.PID).Parent)
	o.Tell("exit")
	w.wait()
	if result := w.expect(report.Exit); !result.Kept || result.LeftoverCount != 1 {
		t.Errorf("got %+v", result)
	}
	assertAlive(t, kept, supervisor)
	o.Tell("done")
	testbed.Await(t, "the supervisor to follow the last member", supervisor.Exited)
}

func TestPooledSupervisorServesOneWorkloadAfterAnother(t *testing.T) {
	pool := contain.NewPool(1)
	defer pool.Close()
	for status := range 3 {
		cmd := command(t, testbed.Observe(t), "detached [ publish child hang ] await child.pid exit "+strconv.Itoa(status))
		cmd.Pool, cmd.Linger = pool, contain.NoLinger
		if err := testbed.Within(t, "Run", cmd.Run); cmd.ProcessState.ExitCode() != status || cmd.Result.LeftoverCount != 1 {
			t.Fatalf("got %v, and the leftovers %+v", err, cmd.Result.Leftovers)
		}
	}
}
