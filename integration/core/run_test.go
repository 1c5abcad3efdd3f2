package core_test

import (
	"bytes"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

// A run is one "contain run" of the fixture, with a report.
type run struct {
	*testbed.Observer
	t              *testing.T
	cmd            *exec.Cmd
	host           *testbed.Process
	stdout, stderr bytes.Buffer
}

func prepare(t *testing.T, flags, script string) *run {
	r := &run{Observer: testbed.Observe(t), t: t}
	r.cmd = exec.Command(testbed.Contain(t), slices.Concat(
		[]string{"run", "--report", r.Path("report")}, strings.Fields(flags),
		[]string{"--"}, r.Argv(script))...)
	r.cmd.Stdout, r.cmd.Stderr = &r.stdout, &r.stderr
	return r
}

func (r *run) start() *run {
	r.t.Helper()
	detachFromTerminal(r.cmd)
	testbed.Start(r.t, r.cmd)
	return r
}

// await is the observer's, and also takes hold of contain, which is by then sure to be running.
func (r *run) await(name string) *testbed.Process {
	r.t.Helper()
	p := r.Await(name)
	if r.host == nil {
		r.host = r.Watch("contain", r.cmd.Process.Pid)
	}
	return p
}

// expect waits for contain, and checks its status, in which -N is death by signal N.
func (r *run) expect(status int, reason report.Reason) report.Report {
	r.t.Helper()
	testbed.Within(r.t, "contain to return", r.cmd.Wait)
	got, result := testbed.Status(r.cmd.ProcessState), testbed.AwaitReport(r.t, r.Path("report"))
	if got != status || result.Reason != reason {
		r.t.Fatalf("got status %d, want %d for %s\nreport: %s\nstderr: %s", got, status, reason, testbed.Read(r.t, r.Path("report")), &r.stderr)
	}
	return result
}

func (r *run) expectStderr(want string) {
	r.t.Helper()
	if got := r.stderr.String(); got != want {
		r.t.Errorf("stderr is %q, want %q", got, want)
	}
}
