//go:build unix

package pgroup_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/contain/contain/internal/test/testbed"
)

func TestStopEndsANamedWorkloadThatLostItsSupervisor(t *testing.T) {
	o := testbed.Observe(t)
	args := o.Argv("call [ detached [ publish escapee hang ] ] publish leader hang")
	start := exec.Command(testbed.Contain(t), append(strings.Fields("start --backend pgroup --name lost --"), args...)...)
	if output, err := start.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	leader, escapee := o.Await("leader"), o.Await("escapee")
	supervisor := o.Watch("supervisor", find(t, leader.PID).Parent)
	supervisor.Kill()
	testbed.Await(t, "the supervisor to die", supervisor.Exited)
	assertAlive(t, leader, escapee)

	if output, _ := exec.Command(testbed.Contain(t), "stop", "lost").CombinedOutput(); !strings.Contains(string(output), "may still be running") {
		t.Errorf("stop promised too much: %q", output)
	}
	assertDead(t, leader, escapee)
}
