package cgroup_test

import (
	"os"
	"os/exec"
	"testing"

	"github.com/contain/contain/cgroup"
	"github.com/contain/contain/internal/test/testbed"
)

// Current remembers its answer. The test runs itself again, to have a process that it may move.
func TestCurrentFollowsAMove(t *testing.T) {
	const variable = "CONTAIN_TEST_MOVE_TO"
	destination := cgroup.Group(os.Getenv(variable))
	if destination == "" {
		cmd := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), variable+"="+string(testbed.Cgroup(t)))
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		return
	}
	before, _ := cgroup.Current()
	if err := destination.Add(os.Getpid()); err != nil {
		t.Fatal(err)
	}
	for range 2 {
		if after, err := cgroup.Current(); before != destination.Parent() || after != destination {
			t.Errorf("moved to %s: Current was %s, and is %s, %v", destination, before, after, err)
		}
	}
}
