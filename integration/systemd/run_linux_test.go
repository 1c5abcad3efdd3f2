package systemd

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/contain/contain/cgroup"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// prelude begins every script. The scripts run in an observer's directory.
const prelude = `
publish() { echo "${2:-$$}" >"$1.new" && mv "$1.new" "$1.pid"; }
await() { n=0; until [ -e "$1" ]; do [ $((n += 1)) -lt 2000 ] || exit 99; sleep 0.05; done; }
`

// hog touches 200 MiB.
const hog = "dd if=/dev/zero of=/dev/null bs=200M count=1 status=none"

// A run is one "contain run", and an observer of what it starts.
type run struct {
	*testbed.Observer
	t   *testing.T
	cmd *exec.Cmd

	// Set by wait.
	status int // -N is death by signal N
	output string
	report report.Report
}

// prepare returns a run of a shell script. The words of launcher precede contain.
func prepare(t *testing.T, launcher []string, flags, script string) *run {
	t.Helper()
	r := &run{Observer: testbed.Observe(t), t: t}
	r.write("script", prelude+script)
	args := slices.Concat(launcher, []string{testbed.Contain(t), "run", "--report", r.Path("report")},
		strings.Fields(flags), []string{"--", "sh", "-c", "cd " + r.Dir + " && . ./script"})
	r.cmd = exec.Command(args[0], args[1:]...)
	r.cmd.Dir, r.cmd.SysProcAttr = r.Dir, &syscall.SysProcAttr{Setsid: true}
	return r
}

func (r *run) start() *run {
	r.t.Helper()
	log, err := os.Create(r.Path("log"))
	testbed.Check(r.t, err)
	defer log.Close()
	r.cmd.Stdout, r.cmd.Stderr = log, log
	testbed.Start(r.t, r.cmd)
	r.t.Cleanup(func() {
		if r.t.Failed() {
			r.t.Logf("output: %.2000s", testbed.Read(r.t, r.Path("log")))
		}
	})
	return r
}

func (r *run) wait() *run {
	r.t.Helper()
	_ = testbed.Within(r.t, "contain to return", r.cmd.Wait)
	r.status, r.output = testbed.Status(r.cmd.ProcessState), testbed.Read(r.t, r.Path("log"))
	if r.Has("report") {
		r.report = testbed.ReadReport(r.t, r.Path("report"))
	}
	return r
}

// expect checks how a run ended, and that nothing it started is there.
func (r *run) expect(status int, reason report.Reason, output ...string) {
	r.t.Helper()
	r.AssertGone()
	if r.status != status || r.report.Reason != reason {
		r.t.Errorf("ended with status %d and reason %q; want %d and %q", r.status, r.report.Reason, status, reason)
	}
	for _, text := range output {
		if !strings.Contains(r.output, text) {
			r.t.Errorf("the output lacks %q", text)
		}
	}
}

// groupOf returns the cgroup of the workload to which the named process belongs.
func (r *run) groupOf(name string) cgroup.Group {
	r.t.Helper()
	leaf, err := cgroup.Of(r.Await(name).PID)
	testbed.Check(r.t, err)
	return leaf.Parent()
}

func (r *run) write(name, content string) {
	r.t.Helper()
	testbed.Check(r.t, os.WriteFile(r.Path(name), []byte(content), 0o644))
}

func expectFiles(t *testing.T, g cgroup.Group, files map[string]string) {
	t.Helper()
	for file, want := range files {
		if got := testbed.Read(t, g.File(file)); got != want {
			t.Errorf("%s holds %q, want %q", file, got, want)
		}
	}
}

// measured returns a value of the report that must not be null.
func measured[T any](t *testing.T, name string, value *T) T {
	t.Helper()
	if value == nil {
		t.Fatalf("%s is null", name)
	}
	return *value
}

func command(t testing.TB, args ...string) string {
	t.Helper()
	output, err := exec.Command(args[0], args[1:]...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", args, err, output)
	}
	return strings.TrimSpace(string(output))
}
