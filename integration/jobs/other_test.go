//go:build !linux

package jobs

import (
	"context"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/contain/contain/internal/test/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// run returns the status and all the output of contain.
func run(t *testing.T, state string, args ...string) (int, string) {
	ctx, cancel := context.WithTimeout(context.Background(), testbed.Patience()) // the test's own is done before its clean-up
	defer cancel()
	cmd := exec.CommandContext(ctx, testbed.Contain(t), args...)
	cmd.Env = append(os.Environ(), "CONTAIN_STATE_DIR="+state)
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return cmd.ProcessState.ExitCode(), strings.TrimSpace(string(output))
}

func TestWhatNeedsLinuxIsRefused(t *testing.T) {
	state := testbed.Dir(t)
	refusals := map[string]string{
		"start --name job --empty":       "an empty workload needs Linux",
		"start --name job --adopt 12345": "adopts a process needs Linux",
		"exec job make":                  "inside a workload needs Linux",
		"ci github":                      "ci needs Linux",
	}
	if runtime.GOOS == "windows" {
		refusals["start --name web --ready-cmd true cmd"] = "a readiness command needs a Unix system"
	}
	for line, want := range refusals {
		if status, output := run(t, state, strings.Fields(line)...); status != 125 || !strings.Contains(output, want) || strings.Contains(output, "\n") {
			t.Errorf("contain %s: status %d and %q, want 125 and %q", line, status, output, want)
		}
	}
}

func TestRestart(t *testing.T) {
	state, o := testbed.Dir(t), testbed.Observe(t)
	t.Cleanup(func() { run(t, state, "stop", "--kill", "--all") })
	must := func(args ...string) string {
		t.Helper()
		status, output := run(t, state, args...)
		if status != 0 {
			t.Fatalf("contain %s: status %d: %s", args[0], status, output)
		}
		return output
	}
	must(append([]string{"start", "--name", "web", "--grace", "0", "--ready-log", "up"}, o.Argv("publish web say up hang")...)...)
	first := o.Await("web")
	must("restart", "web")
	if !first.Exited() || o.Await("web").Exited() {
		t.Error("the workload was not replaced")
	}
	must("stop", "web")
	if log := must("logs", "--all"); log != "web | up\nweb | up" {
		t.Errorf("the log is %q", log)
	}
}
