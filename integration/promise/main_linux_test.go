package promise

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// A shell runs contain with a state directory of its own, and observes what that starts.
type shell struct {
	*testbed.Observer
	t     *testing.T
	state string
	// prepare, if not nil, has the last word on each command.
	prepare func(*exec.Cmd)
}

func newShell(t *testing.T) *shell {
	testbed.Contain(t) // built now, so that no clock includes it
	testbed.Fixture(t)
	return &shell{Observer: testbed.Observe(t), t: t, state: testbed.Dir(t) + "/state"}
}

// onEachBackend runs test as an ordinary user, with and without a cgroup. Each
// command of the shell comes after steps: see [testbed.Under].
func onEachBackend(t *testing.T, steps string, test func(*testing.T, *shell, *testbed.Account)) {
	for _, backend := range []report.Backend{report.Cgroup, report.Subreaper} {
		t.Run(string(backend), func(t *testing.T) {
			t.Parallel()
			s, account := newShell(t), testbed.NewAccount(t)
			if backend == report.Cgroup {
				account.Delegate()
			}
			s.state = account.StateDir()
			s.prepare = func(cmd *exec.Cmd) {
				cmd.Env = append(cmd.Env, "CONTAIN_BACKEND="+string(backend))
				account.Run(cmd, steps)
			}
			test(t, s, account)
		})
	}
}

// inCgroup keeps the shell's workloads in a cgroup that is destroyed when the test ends.
func (s *shell) inCgroup() *shell {
	parent := testbed.Cgroup(s.t)
	s.prepare = func(cmd *exec.Cmd) { cmd.Env = append(cmd.Env, "CONTAIN_CGROUP_PARENT="+string(parent)) }
	return s
}

// A call is one command of contain's.
type call struct {
	t    *testing.T
	line string
	cmd  *exec.Cmd
	done chan struct{}
	// Files, since whatever is left would hold a pipe open.
	out, err *os.File

	// Set by wait.
	status         int // -N is death by signal N
	stdout, stderr string
}

// command returns contain with the words of line and, if there is a script, the
// fixture as its workload. It runs in the observer's directory.
func (s *shell) command(line, script string) *call {
	s.t.Helper()
	args := strings.Fields(line)
	if script != "" {
		args = slices.Concat(args, []string{"--"}, s.Argv(script))
	}
	c := &call{t: s.t, line: line, cmd: exec.Command(testbed.Contain(s.t), args...), done: make(chan struct{}), out: s.file(), err: s.file()}
	c.cmd.Dir, c.cmd.SysProcAttr = s.Dir, &syscall.SysProcAttr{Setsid: true}
	c.cmd.Env = append(os.Environ(), "CONTAIN_STATE_DIR="+s.state)
	c.cmd.Stdout, c.cmd.Stderr = c.out, c.err
	if s.prepare != nil {
		s.prepare(c.cmd)
	}
	return c
}

func (s *shell) file() *os.File {
	s.t.Helper()
	file, err := os.CreateTemp(s.Dir, "output")
	testbed.Check(s.t, err)
	return file
}

func (s *shell) begin(line, script string) *call {
	s.t.Helper()
	return s.command(line, script).start()
}

// ok runs a command that must succeed.
func (s *shell) ok(line, script string) *call {
	s.t.Helper()
	return s.begin(line, script).want(0)
}

func (c *call) start() *call {
	c.t.Helper()
	defer c.out.Close()
	defer c.err.Close()
	testbed.Start(c.t, c.cmd)
	go func() {
		defer close(c.done)
		_ = c.cmd.Wait() // wait looks at the status
	}()
	return c
}

// process returns a handle to contain itself, which must still be running.
func (c *call) process() *testbed.Process {
	c.t.Helper()
	return testbed.Observe(c.t).Watch("contain", c.cmd.Process.Pid)
}

func (c *call) wait() *call {
	c.t.Helper()
	testbed.Receive(c.t, "contain "+c.line+" to return", c.done)
	c.status, c.stdout, c.stderr = testbed.Status(c.cmd.ProcessState), testbed.Read(c.t, c.out.Name()), testbed.Read(c.t, c.err.Name())
	return c
}

func (c *call) want(status int) *call {
	c.t.Helper()
	c.wait()
	if c.status != status {
		c.t.Fatalf("contain %s: status %d, want %d; it said: %.300s", c.line, c.status, status, c.stderr)
	}
	return c
}

// wantOneLine checks that contain said one line, and text exactly once.
func (c *call) wantOneLine(text string) {
	c.t.Helper()
	if !strings.HasPrefix(c.stderr, "contain: ") || strings.Contains(c.stderr, "\n") || strings.Count(c.stderr, text) != 1 {
		c.t.Fatalf("contain %s: want one line that says %q once, got %q", c.line, text, c.stderr)
	}
}
