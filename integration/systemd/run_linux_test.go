package systemd

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/contain/contain/cgroup"
	"github.com/contain/contain/internal/testbed"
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
	args := slices.Concat(launcher, []string{testbed.Contain(t), "run", "--report", r.path("report")},
		strings.Fields(flags), []string{"--", "sh", "-c", "cd " + r.Dir + " && . ./script"})
	r.cmd = exec.Command(args[0], args[1:]...)
	r.cmd.Dir, r.cmd.SysProcAttr = r.Dir, &syscall.SysProcAttr{Setsid: true}
	return r
}

func (r *run) start() *run {
	r.t.Helper()
	log, err := os.Create(r.path("log"))
	must(r.t, err)
	defer log.Close()
	r.cmd.Stdout, r.cmd.Stderr = log, log
	must(r.t, r.cmd.Start())
	r.t.Cleanup(func() {
		_ = r.cmd.Process.Kill()
		if r.t.Failed() {
			r.t.Logf("output: %.2000s", read(r.t, r.path("log")))
		}
	})
	return r
}

func (r *run) wait() *run {
	r.t.Helper()
	_ = testbed.Within(r.t, "contain to return", r.cmd.Wait)
	r.status, r.output = r.cmd.ProcessState.ExitCode(), read(r.t, r.path("log"))
	if status, _ := r.cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		r.status = -int(status.Signal())
	}
	if data, _ := os.ReadFile(r.path("report")); len(data) > 0 {
		must(r.t, json.Unmarshal(data, &r.report))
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
	must(r.t, err)
	return leaf.Parent()
}

func (r *run) path(name string) string { return filepath.Join(r.Dir, name) }

func (r *run) write(name, content string) {
	r.t.Helper()
	must(r.t, os.WriteFile(r.path(name), []byte(content), 0o644))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(name)
	must(t, err)
	return strings.TrimSpace(string(data))
}

func expectFiles(t *testing.T, g cgroup.Group, files map[string]string) {
	t.Helper()
	for file, want := range files {
		if got := read(t, string(g.Child(file))); got != want {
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
