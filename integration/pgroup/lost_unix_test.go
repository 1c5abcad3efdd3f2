//go:build unix

package pgroup_test

import (
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/contain/contain/internal/sys/proc"
	"github.com/contain/contain/internal/test/testbed"
)

// startWithEscapee returns a named workload's processes, and those that own it.
func startWithEscapee(t *testing.T, name string) (leader, escapee, supervisor, keeper *testbed.Process) {
	o := testbed.Observe(t)
	args := o.Argv("call [ detached [ publish escapee hang ] ] publish leader hang")
	start := exec.Command(testbed.Contain(t), append(strings.Fields("start --backend pgroup --name "+name+" --"), args...)...)
	if output, err := start.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	leader, escapee = o.Await("leader"), o.Await("escapee")
	supervisor = o.Watch("supervisor", find(t, leader.PID).Parent)
	return leader, escapee, supervisor, o.Watch("keeper", find(t, supervisor.PID).Parent)
}

func TestKeeperEndsANamedWorkloadThatLostItsSupervisor(t *testing.T) {
	leader, escapee, supervisor, _ := startWithEscapee(t, "kept")
	assertAlive(t, leader, escapee)
	supervisor.Kill()
	if output, _ := exec.Command(testbed.Contain(t), "wait", "kept").CombinedOutput(); !strings.Contains(string(output), "lost its supervisor: it died of SIGKILL") {
		t.Errorf("wait: %q", output)
	}
	assertDead(t, leader, escapee)
}

func TestStopEndsANamedWorkloadThatLostBothOwners(t *testing.T) {
	leader, escapee, supervisor, keeper := startWithEscapee(t, "lost")
	keeper.Signal(syscall.SIGSTOP)
	testbed.Await(t, "the keeper to stop", func() bool { return find(t, keeper.PID).State == proc.Stopped })
	for _, owner := range []*testbed.Process{supervisor, keeper} {
		owner.Kill()
		testbed.Await(t, "the death of the "+owner.Name, owner.Exited)
	}
	assertAlive(t, leader, escapee)
	exec.Command(testbed.Contain(t), "stop", "lost").Run() // its status depends on what else the machine runs
	assertDead(t, leader, escapee)
}
