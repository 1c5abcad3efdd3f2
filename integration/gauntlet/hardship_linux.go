package gauntlet

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/contain/contain/cgroup"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

// A Hardship is a state of the machine in which a workload is harder to end.
type Hardship struct {
	steps    string   // taken before contain starts: see [testbed.Under]
	launcher []string // a program that comes before those, and execs them
	flags    []string // for "contain run"
	prelude  string   // the leader's first steps
	busy     bool     // the processors are kept busy during the ending

	impose func(*Cell) // once the escape is complete
}

// HiddenProcesses mounts /proc with hidepid=2, and makes no process of the workload dumpable.
func HiddenProcesses() *Hardship {
	return &Hardship{steps: testbed.HidePIDs, prelude: "undumpable", impose: (*Cell).proveHidden}
}

// TaskLimit leaves room for contain and any escape to start.
const TaskLimit = 120

// NoThreads has the workload use up its user's limit on processes, beside busy processors.
func NoThreads() *Hardship {
	h := exhausted()
	h.steps, h.busy = "pin ulimit -u "+strconv.Itoa(TaskLimit), true
	return h
}

// NoTasks has the workload use up a cgroup's limit. The launcher must move itself into
// a delegated scope that allows [TaskLimit] tasks, and exec its arguments.
func NoTasks(launcher ...string) *Hardship {
	h := exhausted()
	fill := h.impose
	h.launcher, h.impose = launcher, func(c *Cell) { c.tighten(); fill(c) }
	return h
}

func exhausted() *Hardship {
	return &Hardship{
		prelude: "crowded child [ touch hungry await eat exhaust " + strconv.Itoa(2*TaskLimit) + " full hang ] await hungry",
		impose: func(c *Cell) {
			c.observer.Tell("eat")
			testbed.Await(c.t, "the workload to reach the limit", func() bool { return c.observer.Has("full") })
		},
	}
}

const descriptorLimit = 64

// FloodOfClients brings more clients to the control socket than the supervisor may have descriptors.
func FloodOfClients() *Hardship {
	return &Hardship{steps: "ulimit -n " + strconv.Itoa(descriptorLimit), flags: []string{"--name", "flooded"}, impose: (*Cell).flood}
}

// RunHard runs the gauntlet under a hardship, with and without a cgroup, against
// the endings that contain lives to see. Each cell has a user of its own.
func RunHard(t *testing.T, hardship *Hardship) {
	t.Helper()
	testbed.NeedRoot(t)
	endings := slices.DeleteFunc(slices.Clone(Endings), func(e Ending) bool { return e.KillsHost || e.Reason == report.SupervisorLost })
	for _, backend := range []report.Backend{report.Cgroup, report.Subreaper} {
		t.Run(string(backend), func(t *testing.T) {
			flags := append([]string{"--backend", string(backend)}, hardship.flags...)
			Run(t, Config{Flags: flags, Backend: backend, Endings: endings, hardship: hardship})
		})
	}
}

// burden puts the cell's command under its hardship.
func (c *Cell) burden() {
	h := c.config.hardship
	if h.launcher != nil && c.config.Backend == report.Cgroup {
		testbed.Under(c.t, c.cmd, h.steps) // as root, to whom the launcher's cgroup is delegated
	} else {
		c.account = testbed.NewAccount(c.t)
		if c.config.Backend == report.Cgroup {
			c.account.Delegate()
		}
		c.account.Run(c.cmd, h.steps)
	}
	c.cmd.Args = slices.Concat(h.launcher, c.cmd.Args)
	c.cmd.Path = c.cmd.Args[0]
}

// tighten brings the limit on tasks near, since emulation makes each fork dear.
func (c *Cell) tighten() {
	const room = 4
	group, err := cgroup.Of(c.Host.PID)
	testbed.Check(c.t, err)
	if !strings.HasSuffix(string(group), ".scope") { // contain has moved into a leaf of it
		group = group.Parent()
	}
	if limit := testbed.Read(c.t, group.File("pids.max")); limit != strconv.Itoa(TaskLimit) {
		c.t.Fatalf("%s allows %s tasks", group, limit)
	}
	current, err := strconv.Atoi(testbed.Read(c.t, group.File("pids.current")))
	testbed.Check(c.t, err)
	testbed.Check(c.t, os.WriteFile(group.File("pids.max"), []byte(strconv.Itoa(min(current+room, TaskLimit))), 0))
}

// proveHidden looks at /proc as the cell's user does.
func (c *Cell) proveHidden() {
	visible := func(pid int) bool {
		look := exec.Command("test", "-e", "/proc/"+strconv.Itoa(pid))
		return c.account.Run(look, testbed.HidePIDs).Run() == nil
	}
	if !visible(c.Host.PID) || visible(c.observer.Await("leader").PID) {
		c.t.Fatal("the user should see contain, and not the leader")
	}
}

// flood leaves its clients connected until the cell is over. Most wait for the
// end, as "contain wait" does, and some never say what they want.
func (c *Cell) flood() {
	sockets, _ := filepath.Glob(filepath.Join(c.account.StateDir(), "workloads", "*", "control")) // the pattern is sound
	if len(sockets) != 1 {
		c.t.Fatalf("the control sockets are %v", sockets)
	}
	connected := 0
	for i := range 2 * descriptorLimit {
		conn, err := net.Dial("unix", sockets[0])
		if errors.Is(err, syscall.EAGAIN) { // the backlog is full, which tells a client to wait
			continue
		}
		testbed.Check(c.t, err)
		c.t.Cleanup(func() { conn.Close() })
		if connected++; i%8 != 7 {
			_, _ = conn.Write([]byte(`{"version":1,"op":"wait"}` + "\n")) // it may have been turned away
		}
	}
	if connected < descriptorLimit {
		c.t.Fatalf("only %d clients could connect", connected)
	}
	testbed.Await(c.t, "the supervisor to take the clients that it will", c.Supervisor.Asleep)
}
