package gauntlet

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/contain/contain/cgroup"
	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/pidfd"
	"github.com/contain/contain/report"
)

// A Cell is one escape, set up and waiting for its ending.
type Cell struct {
	Host, Supervisor *testbed.Process

	t        *testing.T
	config   Config
	observer *testbed.Observer
	cmd      *exec.Cmd
	account  *testbed.Account // nil unless the cell has a user of its own
	// name is what every process of the workload is called, and no other. Unlike
	// a PID, it means the same inside a PID namespace.
	name    string
	cgroup  cgroup.Group
	timeout time.Duration
}

func setUp(t *testing.T, config Config, ending Ending, escape, script string, timeout time.Duration) *Cell {
	c := &Cell{t: t, config: config, timeout: timeout, observer: testbed.Observe(t), name: "g" + rand.Text()[:12]}
	if err := os.Symlink(testbed.Fixture(t), c.observer.Path(c.name)); err != nil {
		t.Fatal(err)
	}
	args := []string{"run", "--grace", "200ms", "--linger", "20ms", "--report", c.observer.Path("report")}
	if ending.Act == nil {
		args = append(args, "--timeout", timeout.String())
	}
	if config.hardship != nil {
		script = config.hardship.prelude + " " + script
	}
	args = slices.Concat(args, config.Flags, []string{"--", c.observer.Path(c.name), c.observer.Dir},
		strings.Fields(script+" publish leader await exit exit 7"))
	c.cmd = exec.Command(cmp.Or(config.Host, testbed.Contain(t)), args...)
	c.cmd.Dir, c.cmd.SysProcAttr = c.observer.Dir, &syscall.SysProcAttr{Setsid: true}
	if config.Unprivileged {
		testbed.Unprivileged(c.cmd)
	}
	if config.hardship != nil {
		c.burden()
	}
	c.start()

	testbed.Await(t, "the leader and the escapee to be ready", func() bool {
		return c.Host.Exited() || (c.observer.Has("leader.pid") && c.observer.Has("escapee.pid"))
	})
	if wanted, ok := map[string]byte{"stopped": 'T', "headless": 'Z'}[escape]; ok {
		testbed.Await(t, "the escapee to be in state "+string(wanted), func() bool {
			return slices.ContainsFunc(c.members(), func(s procfs.Stat) bool { return s.State == wanted && s.Alive() })
		})
	}
	children := procfs.Children(c.Host.PID)
	if len(children) != 1 || !c.locked() {
		t.Fatalf("before the ending: contain has the children %v; the escapee is alive: %t", children, c.locked())
	}
	c.Supervisor = c.observer.Watch("supervisor", children[0])
	c.findCgroup()
	return c
}

func (c *Cell) start() {
	log, err := os.Create(c.observer.Path("log"))
	if err != nil {
		c.t.Fatal(err)
	}
	defer log.Close()
	c.cmd.Stdout, c.cmd.Stderr = log, log
	if err := c.cmd.Start(); err != nil {
		c.t.Fatal(err)
	}
	c.t.Cleanup(c.cleanUp)
	c.Host = c.observer.Watch("contain", c.cmd.Process.Pid)
}

func (c *Cell) findCgroup() {
	if c.config.Backend != report.Cgroup && c.config.Backend != report.Systemd {
		return
	}
	for _, s := range c.members() {
		v2, _ := cgroup.Of(s.PID) // either may be missing
		v1, _ := cgroup.OfV1(s.PID, "pids")
		for _, leaf := range []cgroup.Group{v2, v1} {
			if strings.HasPrefix(filepath.Base(string(leaf.Parent())), "contain-") {
				c.cgroup = leaf.Parent()
				return
			}
		}
	}
	c.t.Fatal("the workload is in no cgroup of contain's")
}

func (c *Cell) killGroup() {
	if err := syscall.Kill(-c.Host.PID, syscall.SIGKILL); err != nil { // our unreaped child leads it
		c.t.Fatal(err)
	}
}

// bringAbout returns when contain has.
func (c *Cell) bringAbout(ending Ending) {
	limit := testbed.Patience()
	if ending.Act != nil {
		ending.Act(c)
	} else {
		limit += c.timeout
	}
	stuck := time.AfterFunc(limit, func() { _ = c.cmd.Process.Kill() })
	if _ = c.cmd.Wait(); !stuck.Stop() { // the caller checks its status
		c.t.Fatal("gave up waiting for contain to return")
	}
}

func (c *Cell) end(ending Ending, leaks bool) {
	c.bringAbout(ending)
	left := c.left(ending)

	if ending.KillsHost {
		testbed.Await(c.t, "the supervisor to exit", c.Supervisor.Exited)
	}
	// Where orphans fall to init, it reaps them in its own time.
	switch unreaped := c.config.Backend == report.Pgroup || (c.config.Host != "" && ending.Reason == report.SupervisorLost); {
	case leaks:
		if !c.locked() {
			c.t.Error("this cell is listed as one that leaks, but it held")
		}
	case ending.KillsHost || (unreaped && !c.locked()):
		testbed.Await(c.t, "nothing to be left", func() bool { return len(c.left(ending)) == 0 })
	case len(left) > 0:
		c.t.Errorf("left when contain returned: %s", strings.Join(left, ", "))
	}
	c.checkAccount(ending)
}

func (c *Cell) left(ending Ending) (left []string) {
	if c.locked() {
		left = append(left, "the escapee or a descendant")
	}
	if !c.Supervisor.Exited() || (!ending.KillsHost && !c.Supervisor.Gone()) {
		left = append(left, "the supervisor")
	}
	if _, err := os.Stat(string(c.cgroup)); err == nil && !ending.KeepsCgroup {
		left = append(left, string(c.cgroup))
	}
	for _, s := range c.members() {
		left = append(left, fmt.Sprintf("process %d in state %c", s.PID, s.State))
	}
	return left
}

func (c *Cell) checkAccount(ending Ending) {
	var result report.Report
	if path := c.observer.Path("report"); ending.Reason != "" {
		result = testbed.ReadReport(c.t, path)
		if result.Reason != ending.Reason || result.Backend != c.config.Backend || result.SurvivorCount != 0 {
			c.t.Errorf("want reason %s on %s and no survivor; the report is %s", ending.Reason, c.config.Backend, testbed.Read(c.t, path))
		}
	}
	status := testbed.Status(c.cmd.ProcessState)
	// A starved leader may not get to die of TERM within the grace.
	late := ending.Status == -int(syscall.SIGTERM) && status == -int(syscall.SIGKILL) &&
		result.Killed && result.Signal != nil && *result.Signal == "SIGKILL"
	if status != ending.Status && !late {
		c.t.Errorf("contain ended with status %d, want %d", status, ending.Status)
	}
}

// members lists the workload's processes, zombies included.
func (c *Cell) members() (members []procfs.Stat) {
	for s := range procfs.All() {
		if s.Name == c.name {
			members = append(members, s)
		}
	}
	return members
}

func (c *Cell) locked() bool {
	file, err := os.Open(c.observer.Path("lock"))
	if err != nil {
		return false
	}
	defer file.Close()
	// The probe is let go by hand, as a child being forked may share the descriptor.
	defer syscall.Flock(int(file.Fd()), syscall.LOCK_UN) //nolint:errcheck // it may not be held
	return syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil
}

// cleanUp ends whatever a failed or leaking cell has left.
func (c *Cell) cleanUp() {
	if c.t.Failed() {
		log, _ := os.ReadFile(c.observer.Path("log"))
		c.t.Logf("output: %s", log)
	}
	if c.cgroup != "" {
		ctx, cancel := context.WithTimeout(context.Background(), testbed.Patience())
		defer cancel()
		if err := c.cgroup.Destroy(ctx); err != nil {
			c.t.Error(err)
		}
	}
	c.observer.Tell("enough") // a hopper is too quick to be caught by a list
	testbed.Await(c.t, "the cell's processes to die", func() bool {
		living := slices.DeleteFunc(c.members(), func(s procfs.Stat) bool { return !s.Alive() })
		for _, s := range living {
			if process, err := pidfd.Open(s.PID); err == nil {
				if s.Current() {
					_ = process.Signal(syscall.SIGKILL)
				}
				process.Close()
			}
		}
		return len(living) == 0 && !c.locked()
	})
}
