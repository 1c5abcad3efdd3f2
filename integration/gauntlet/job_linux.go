package gauntlet

import (
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

// A job is one empty workload, in which every cell runs.
type job struct {
	config Config
	dir    string
}

// RunInJob runs the gauntlet through "contain exec". The config's Flags are the job's,
// and its Backend is that of the commands. A bystander must outlive every cell,
// and at last nothing may outlive the job.
func RunInJob(t *testing.T, config Config) {
	t.Helper()
	j := &job{config: config, dir: testbed.Dir(t)}
	start := append([]string{"start", "--name", "job", "--empty", "--grace", "200ms"}, config.Flags...)
	if slices.Contains(start, "--sandbox") {
		start = append(start, "--read", filepath.Dir(testbed.Fixture(t)))
	}
	j.must(t, start...)
	t.Cleanup(func() { _ = j.contain(t, "stop", "--kill", "job").Run() })

	bystander := j.keep(t, "detached [ "+ready+" hang ]")
	timeout := 2 * time.Second // it must not come before its cell is set up, however slow the machine
	for _, ending := range Endings {
		t.Run(ending.Name, func(t *testing.T) {
			var cells sync.WaitGroup
			var mu sync.Mutex
			allowed := timeout
			for _, escape := range escapes {
				cells.Go(func() {
					t.Run(escape.name, func(t *testing.T) {
						began := time.Now()
						c := j.begin(t, ending, escape.script, allowed)
						mu.Lock()
						timeout = min(max(timeout, 3*time.Since(began)), time.Minute)
						mu.Unlock()
						c.endStep(ending)
					})
				})
			}
			cells.Wait()
		})
		if !bystander.locked() {
			t.Fatalf("the bystander did not outlive %s", ending.Name)
		}
	}

	t.Run("job_ends", func(t *testing.T) {
		ending := Ending{Reason: report.LeaseLost, Status: 125, Act: func(*Cell) {}}
		var running, kept []*Cell
		for _, escape := range escapes {
			running, kept = append(running, j.begin(t, ending, escape.script, 0)), append(kept, j.keep(t, escape.script))
		}
		j.must(t, "stop", "job")
		for _, c := range slices.Concat(running, kept, []*Cell{bystander}) {
			if left := c.members(); c.locked() || len(left) > 0 {
				t.Errorf("left when stop returned: %v; the escapee is alive: %t", left, c.locked())
			}
		}
		for _, c := range running {
			c.endStep(ending)
		}
	})
}

func (j *job) contain(t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.Command(testbed.Contain(t), args...)
	cmd.Dir, cmd.SysProcAttr = j.dir, &syscall.SysProcAttr{Setsid: true}
	if cmd.Env = append(os.Environ(), "CONTAIN_STATE_DIR="+j.dir+"/state"); j.config.Unprivileged {
		testbed.Unprivileged(cmd)
	}
	return cmd
}

func (j *job) must(t *testing.T, args ...string) {
	t.Helper()
	if output, err := j.contain(t, args...).CombinedOutput(); err != nil {
		t.Fatalf("contain %s: %v: %s", args[0], err, output)
	}
}

// cell returns one whose command has yet to be started.
func (j *job) cell(t *testing.T, script string, flags ...string) *Cell {
	c := &Cell{t: t, config: j.config, observer: testbed.Observe(t), name: "g" + rand.Text()[:12]}
	c.observer.Dir = filepath.Join(j.dir, c.name)
	testbed.Check(t, os.Mkdir(c.observer.Dir, 0o777))
	testbed.Check(t, os.Chmod(c.observer.Dir, 0o777))
	testbed.Check(t, os.Symlink(testbed.Fixture(t), c.observer.Path(c.name)))
	c.cmd = j.contain(t, slices.Concat([]string{"exec", "--linger", "20ms", "--report", c.observer.Path("report")}, flags,
		[]string{"job", "--", c.observer.Path(c.name), c.observer.Dir}, strings.Fields(script))...)
	return c
}

// keep leaves an escapee to the job.
func (j *job) keep(t *testing.T, script string) *Cell {
	c := j.cell(t, script+" await escapee.pid await exit", "--leftovers", "keep")
	c.start()
	c.observer.Tell("exit")
	if err := testbed.Within(t, "exec to leave its leftovers", c.cmd.Wait); err != nil || !c.locked() {
		t.Fatalf("exec --leftovers keep: %v; the escapee is alive: %t", err, c.locked())
	}
	return c
}

func (j *job) begin(t *testing.T, ending Ending, script string, timeout time.Duration) *Cell {
	var flags []string
	if ending.Act == nil {
		flags = []string{"--timeout", timeout.String()}
	}
	c := j.cell(t, script+" publish leader await exit exit 7", flags...)
	c.timeout = timeout
	c.start()
	testbed.Await(t, "the leader and the escapee to be ready", func() bool {
		return c.Host.Exited() || (c.observer.Has("leader.pid") && c.observer.Has("escapee.pid"))
	})
	if !c.locked() {
		t.Fatal("the escapee is not alive before the ending")
	}
	for _, s := range c.members() {
		if parent, _ := procfs.ReadStat(s.Parent); parent.Name == "contain-super" && ending.Reason == report.SupervisorLost {
			c.Supervisor = c.observer.Watch("supervisor", parent.PID)
			break
		}
	}
	return c
}

func (c *Cell) endStep(ending Ending) {
	c.bringAbout(ending)
	if ending.KillsHost {
		testbed.AwaitReport(c.t, c.observer.Path("report"))
	}
	if locked, left := c.locked(), c.members(); locked || len(left) > 0 {
		c.t.Errorf("left at the step's end: %v; the escapee is alive: %t", left, locked)
	}
	c.checkAccount(ending)
}
