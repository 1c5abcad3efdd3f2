//go:build unix

// Package pgroup_test tests the pgroup back end from outside. All but the
// gauntlet is written for macOS and FreeBSD as well as for Linux.
package pgroup_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/sys/proc"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// command returns a library command, not yet started, that runs a script.
func command(t *testing.T, o *testbed.Observer, script string) *contain.Cmd {
	args := o.Argv(script)
	cmd := contain.CommandContext(t.Context(), args[0], args[1:]...)
	cmd.Backend, cmd.Stderr = report.Pgroup, os.Stderr
	return cmd
}

// A wrapper is one "contain run", with no terminal unless it is given one.
type wrapper struct {
	*exec.Cmd
	t      *testing.T
	report string
}

func wrap(t *testing.T, flags string, args []string) *wrapper {
	w := &wrapper{t: t, report: filepath.Join(testbed.Dir(t), "report")}
	w.Cmd = exec.Command(testbed.Contain(t), slices.Concat(
		[]string{"run", "--backend", "pgroup", "--quiet", "--linger", "20ms", "--report", w.report}, strings.Fields(flags), []string{"--"}, args)...)
	w.Stderr, w.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Setsid: true}
	return w
}

func (w *wrapper) start() *wrapper {
	w.t.Helper()
	launch(w.t, w.Cmd)
	return w
}

// launch starts a process that is killed when the test ends.
func launch(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	testbed.Check(t, cmd.Start())
	t.Cleanup(func() {
		cmd.Process.Kill()
		cmd.Process.Wait()
	})
}

func (w *wrapper) wait() syscall.WaitStatus {
	w.t.Helper()
	testbed.Within(w.t, "contain to return", w.Wait)
	return w.ProcessState.Sys().(syscall.WaitStatus)
}

// expect waits for the report, and checks its reason.
func (w *wrapper) expect(reason report.Reason) report.Report {
	w.t.Helper()
	result := testbed.AwaitReport(w.t, w.report)
	if result.Reason != reason || result.Backend != report.Pgroup || result.SurvivorCount != 0 || result.Guarantees.EscapeesHeld {
		w.t.Errorf("want reason %s on pgroup, no survivor and no promise about escapees; the report is %s", reason, testbed.Read(w.t, w.report))
	}
	return result
}

func find(t *testing.T, pid int) proc.Info {
	t.Helper()
	p, err := proc.Find(pid)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// assertDead checks for death alone. Orphans are init's to reap, in its own time.
func assertDead(t *testing.T, processes ...*testbed.Process) {
	t.Helper()
	for _, p := range processes {
		if !p.Exited() {
			t.Errorf("%s (pid %d) is still alive", p.Name, p.PID)
		}
	}
}

func assertAlive(t *testing.T, processes ...*testbed.Process) {
	t.Helper()
	for _, p := range processes {
		if p.Exited() {
			t.Errorf("%s (pid %d) was ended", p.Name, p.PID)
		}
	}
}

func awaitStopped(t *testing.T, processes ...*testbed.Process) {
	t.Helper()
	for _, p := range processes {
		testbed.Await(t, p.Name+" to stop", func() bool { return find(t, p.PID).State == proc.Stopped })
	}
}
