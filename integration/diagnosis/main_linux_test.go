package diagnosis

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

// python is the system's, which every user can run.
const python = "/usr/bin/python3"

// prelude lets a Python workload take a name, publish itself, and await a file.
// Work under an idle timeout must talk as it goes: a busy machine can stretch it past any margin.
const prelude = `
import ctypes, fcntl, mmap, os, select, signal, socket, subprocess, sys, threading, time
def name(text): ctypes.CDLL(None).prctl(15, text.encode())
def publish(n):
    with open(n + ".tmp", "w") as f: f.write(str(os.getpid()))
    os.rename(n + ".tmp", n + ".pid")
def expect(file):
    while not os.path.exists(file): time.sleep(0.005)
def talk(): print(flush=True)
def hold(mib): return [talk() or b"x" * (1 << 20) for _ in range(mib)]
def hang(): time.sleep(100); os._exit(99)
def child(n, work=hang):
    pid = os.fork()
    if pid == 0:
        name(n); work(); os._exit(0)
    return pid
`

var need = testbed.NeedPrograms

func script(t testing.TB, text string) []string {
	need(t, python)
	return []string{python, "-c", prelude + text}
}

// A run is one "contain run" of an ordinary user, with a report, in an observer's directory.
type run struct {
	*testbed.Observer
	t    testing.TB
	cmd  *exec.Cmd
	seen []*testbed.Process

	// Set by wait.
	stderr string
	report report.Report
}

func prepare(t testing.TB, flags []string, argv ...string) *run {
	r := &run{Observer: testbed.Observe(t), t: t}
	r.cmd = testbed.Unprivileged(exec.Command(testbed.Contain(t), slices.Concat([]string{"run", "--report", "report.json"}, flags, []string{"--"}, argv)...))
	r.cmd.Dir, r.cmd.Env = r.Dir, append(os.Environ(), "CONTAIN_STATE_DIR="+r.Path("state"), "HOME="+r.Dir)
	stderr, err := os.Create(r.Path("stderr"))
	testbed.Check(t, err)
	t.Cleanup(func() { stderr.Close() })
	r.cmd.Stderr = stderr
	return r
}

// asCaller is for a workload whose programs may be installed for the caller alone.
func (r *run) asCaller() *run {
	r.cmd.SysProcAttr = &syscall.SysProcAttr{}
	return r
}

func begin(t testing.TB, flags string, argv ...string) *run {
	return prepare(t, strings.Fields(flags), argv...).start()
}

func (r *run) start() *run {
	testbed.Start(r.t, r.cmd)
	return r
}

// wait checks the status, which is -N for death by signal N, and that every watched process is gone.
func (r *run) wait(status int) *run {
	r.t.Helper()
	testbed.Within(r.t, "contain to return", r.cmd.Wait)
	if r.stderr = testbed.Read(r.t, r.Path("stderr")); testbed.Status(r.cmd.ProcessState) != status {
		r.t.Fatalf("status %d, want %d; it said: %s", testbed.Status(r.cmd.ProcessState), status, r.stderr)
	}
	r.report = testbed.ReadReport(r.t, r.Path("report.json"))
	if r.report.Backend != report.Pgroup { // whose orphans are for init to reap
		r.AssertGone()
	}
	for _, p := range r.seen {
		if !p.Exited() {
			r.t.Errorf("%s is still alive", p.Name)
		}
	}
	return r
}

func (r *run) Await(name string) *testbed.Process {
	r.seen = append(r.seen, r.Observer.Await(name))
	return r.seen[len(r.seen)-1]
}

// ask runs another command of contain's as the same user.
func (r *run) ask(args ...string) string {
	cmd := exec.CommandContext(testbed.Context(r.t), r.cmd.Path, args...)
	cmd.WaitDelay = testbed.Margin
	cmd.Dir, cmd.Env, cmd.SysProcAttr = r.Dir, r.cmd.Env, r.cmd.SysProcAttr
	out, _ := cmd.CombinedOutput()
	return string(out)
}

func (r *run) read(name string) string { return testbed.Read(r.t, r.Path(name)) }

func wantText(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%.3000s", part, text)
		}
	}
}

var margin = testbed.Margin.String()
