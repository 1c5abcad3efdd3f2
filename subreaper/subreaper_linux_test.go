package subreaper

import (
	"errors"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"

	"github.com/contain/contain/internal/test/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

func TestAdoptsListsAndReaps(t *testing.T) {
	o := testbed.Observe(t)
	fixture := testbed.Fixture(t)
	if err := Enable(); err != nil {
		t.Fatal(err)
	}
	if err := exec.Command(fixture, o.Dir, "daemon", "[", "child", "[", "publish", "grandchild", "hang", "]", "publish", "orphan", "hang", "]").Run(); err != nil {
		t.Fatal(err)
	}
	orphan, grandchild := o.Await("orphan"), o.Await("grandchild")

	found := slices.Collect(Descendants())
	if len(found) != 2 || found[0].PID != orphan.PID || found[0].Parent != os.Getpid() || found[1].PID != grandchild.PID {
		t.Fatalf("Descendants = %+v, want the orphan %d as our child, then %d", found, orphan.PID, grandchild.PID)
	}

	successor := found[0]
	successor.start++
	if err := successor.Signal(syscall.SIGKILL); !errors.Is(err, os.ErrProcessDone) {
		t.Errorf("Signal to another process with the same PID = %v", err)
	}

	var reaped []int
	for _, p := range slices.Backward(found) {
		if err := p.Signal(syscall.SIGTERM); err != nil {
			t.Fatal(err)
		}
	}
	testbed.Await(t, "no child to remain", func() bool {
		return !Reap(func(c Change) {
			if c.Status.Signal() == syscall.SIGTERM {
				reaped = append(reaped, c.PID)
			}
		})
	})
	if len(reaped) != 2 {
		t.Errorf("reaped %v after SIGTERM, want both", reaped)
	}
	o.AssertGone()
}
