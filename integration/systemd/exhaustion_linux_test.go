package systemd

import (
	"context"
	"crypto/rand"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/contain/contain/cgroup"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

// topGroup makes a cgroup with controllers. Unlike a service's, it is not swept
// by systemd, which would hide a leak.
func topGroup(t *testing.T) cgroup.Group {
	t.Helper()
	g := cgroup.Group("/sys/fs/cgroup/test-" + rand.Text())
	testbed.Check(t, g.Create())
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), testbed.Patience())
		defer cancel()
		testbed.Check(t, g.Destroy(ctx))
	})
	return g
}

// confine puts a run, contain's own processes included, under a limit on tasks.
func (r *run) confine(tasks int) cgroup.Group {
	r.t.Helper()
	g := topGroup(r.t)
	dir, err := os.Open(string(g))
	testbed.Check(r.t, err)
	r.t.Cleanup(func() { dir.Close() })
	limitTasks(r.t, g, tasks)
	r.cmd.SysProcAttr.UseCgroupFD, r.cmd.SysProcAttr.CgroupFD = true, int(dir.Fd())
	return g
}

func limitTasks(t *testing.T, g cgroup.Group, tasks int) {
	t.Helper()
	testbed.Check(t, os.WriteFile(g.File("pids.max"), []byte(strconv.Itoa(tasks)), 0))
}

// crashed is the status of a Go program that was refused a thread, which nothing can catch.
const crashed = 2

// expectEmpty checks that nothing is left or, if contain itself crashed and so
// perhaps both guards are dead, that no process outlasts "contain gc".
func (r *run) expectEmpty(g cgroup.Group) {
	r.t.Helper()
	testbed.Await(r.t, "every process to go", func() bool {
		if r.status == crashed {
			command(r.t, testbed.Contain(r.t), "gc", "--cgroup-parent", string(g))
		}
		populated, err := g.Populated()
		return !populated && err == nil
	})
	if children, _ := g.Children(); len(children) > 0 && r.status != crashed {
		r.t.Errorf("%s was left", children)
	}
}

// Threads count too, so each limit makes a different step of the start fail.
func TestOutOfPIDsAtTheStart(t *testing.T) {
	needVM(t)
	for tasks := 4; tasks < 40; tasks++ {
		r := prepare(t, nil, "", "")
		g := r.confine(tasks)
		r.start().wait()
		r.expectEmpty(g)
		line, _, _ := strings.Cut(r.output, "\n")
		named := strings.Contains(line, "resource temporarily unavailable") || strings.Contains(line, "failed to create new OS thread")
		switch {
		case r.status == 0 && tasks > 4:
			return
		case !named || (r.status != 125 && r.status != crashed):
			t.Errorf("with %d tasks: status %d and %q", tasks, r.status, line)
		}
	}
	t.Error("it never had enough")
}

func TestOutOfPIDsAtTheEnd(t *testing.T) {
	needVM(t)
	r := prepare(t, nil, "--grace 100ms", `trap "" TERM; for i in 1 2 3; do setsid sleep 100 & publish $i $!; done; wait`)
	g := r.confine(100)
	r.start()
	for _, name := range []string{"1", "2", "3"} {
		r.Await(name)
	}
	limitTasks(t, g, 1)
	testbed.Check(t, r.cmd.Process.Signal(os.Interrupt))
	r.wait()
	r.expectEmpty(g)
	if r.report.Reason != report.Canceled && !strings.Contains(r.output, "failed to create new OS thread") {
		t.Errorf("the reason is %q, and no cause is named", r.report.Reason)
	}
}
