package windows_test

import (
	"os/exec"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

const escapee = "[ ignore BREAK publish escapee hang ]"

// escapes are what the leader does, as scripts for the fixture.
var escapes = []struct{ name, script string }{
	{"child", "child " + escapee},
	{"grandchild", "child [ child " + escapee + " hang ]"},
	{"detached", "detached " + escapee},
	{"new_group", "group " + escapee},
	{"new_console", "console " + escapee},
	{"breakaway", "breakaway " + escapee},
	{"breakaway_from_inner_job", "lenient-job breakaway " + escapee},
	{"orphan", "call [ daemon " + escapee + " ]"},
}

// A cell is one escape, ready to meet one ending.
type cell struct {
	*host
	supervisor, lessor *testbed.Process
}

type ending struct {
	name   string
	reason report.Reason // empty if nobody is left to write a report
	status uint32
	flag   string // of a timeout to wait for
	act    func(*cell)
}

const killedStatus = 1

var endings = []ending{
	{name: "leader_exits", reason: report.Exit, status: 7, act: func(c *cell) { c.Tell("exit") }},
	{name: "lease_lost", reason: report.LeaseLost, status: 125, act: func(c *cell) { c.lessor.Kill() }},
	{name: "kill_contain", reason: report.LeaseLost, status: killedStatus, act: func(c *cell) { c.cmd.Process.Kill() }},
	{name: "kill_supervisor", reason: report.SupervisorLost, status: 125, act: func(c *cell) { c.supervisor.Kill() }},
	{name: "kill_both", status: killedStatus, act: func(c *cell) {
		// Neither may see the other die, or it would end the workload itself.
		suspend(c.t, c.cmd.Process.Pid)
		suspend(c.t, c.supervisor.PID)
		c.cmd.Process.Kill()
		c.supervisor.Kill()
	}},
	{name: "timeout", reason: report.Timeout, status: 124, flag: "--timeout"},
	{name: "idle", reason: report.Idle, status: 124, flag: "--idle-timeout"},
}

func TestGauntlet(t *testing.T) {
	testbed.Contain(t) // built now, so that no cell's clock includes it
	testbed.Fixture(t)

	// A timeout must not come before its cell is set up, however slow the machine.
	var mu sync.Mutex
	timeout := 2 * time.Second
	for _, e := range endings {
		t.Run(e.name, func(t *testing.T) {
			var cells sync.WaitGroup
			allowed := timeout
			for _, escape := range escapes {
				cells.Go(func() {
					t.Run(escape.name, func(t *testing.T) {
						began := time.Now()
						c := setUp(t, e, escape.script, allowed)
						mu.Lock()
						timeout = max(timeout, 2*time.Since(began))
						mu.Unlock()
						c.end(e)
					})
				})
			}
			cells.Wait()
		})
	}
}

func setUp(t *testing.T, e ending, escape string, timeout time.Duration) *cell {
	c, outside := &cell{}, testbed.Observe(t)
	flags := []string{"--grace", "100ms", "--linger", "0"}
	if e.flag != "" {
		flags = append(flags, e.flag, timeout.String())
	}
	if e.name == "lease_lost" {
		c.lessor = bystander(t, outside)
		flags = append(flags, "--lease-pid", strconv.Itoa(c.lessor.PID))
	}
	c.host = newHost(t, "publish-parent supervisor "+escape+" publish leader await exit exit 7", flags...).start()
	c.Await("leader")
	c.Await("escapee")
	outside.Dir = c.Dir // the supervisor need not be gone with the workload
	c.supervisor = outside.Await("supervisor")
	return c
}

// bystander starts a process that belongs to no workload.
func bystander(t *testing.T, o *testbed.Observer) *testbed.Process {
	args := o.Argv("hang")
	cmd := exec.Command(args[0], args[1:]...)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	defer cmd.Process.Release()
	return o.Watch("bystander", cmd.Process.Pid)
}

func (c *cell) end(e ending) {
	if e.act != nil {
		e.act(c)
	}
	c.wait(e.status)
	if e.status == killedStatus { // contain could not wait
		c.AwaitGone()
	}
	c.AssertGone()
	if e.reason != "" {
		if r := c.report(e.reason); !r.Guarantees.EscapeesHeld || r.LeftoverCount == 0 {
			c.t.Errorf("the report has %d leftovers and guarantees %+v", r.LeftoverCount, r.Guarantees)
		}
	}
	testbed.Await(c.t, "the supervisor to exit", c.supervisor.Gone)
}

// The library's own ways to end a workload, which the command line has only from a console.
func TestGauntletThroughLibrary(t *testing.T) {
	for name, end := range map[string]func(*contain.Process) error{"stop": (*contain.Process).Stop, "kill": (*contain.Process).Kill} {
		for _, escape := range escapes {
			t.Run(name+"/"+escape.name, func(t *testing.T) {
				t.Parallel()
				cmd, o := command(t, escape.script+" publish leader hang")
				cmd.Grace = 100 * time.Millisecond
				start(t, cmd)
				o.Await("leader")
				escapee := o.Await("escapee")
				if err := end(cmd.Process); err != nil {
					t.Fatal(err)
				}
				err := testbed.Within(t, "Wait", cmd.Wait)
				o.AssertGone()
				if r := cmd.Result; err == nil || r.Reason != report.Canceled || !r.Killed || !lists(r.Leftovers, escapee.PID) {
					t.Errorf("Wait returned %v with %+v", err, r)
				}
			})
		}
	}
}

// Without contain the same scripts leak, so the gauntlet is able to fail.
func TestEscapesOutliveAPlainParent(t *testing.T) {
	for _, escape := range escapes {
		if escape.name == "grandchild" { // its parent would be left for the test to find
			continue
		}
		t.Run(escape.name, func(t *testing.T) {
			t.Parallel()
			o := testbed.Observe(t)
			args := o.Argv(escape.script)
			if err := exec.Command(args[0], args[1:]...).Run(); err != nil {
				t.Fatal(err)
			}
			o.Await("escapee")
		})
	}
}
