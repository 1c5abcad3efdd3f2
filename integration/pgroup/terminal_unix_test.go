//go:build unix

package pgroup_test

import (
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/contain/contain/internal/sys/proc"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

// onTerminal runs a shell script on a new terminal, and returns the keyboard.
func onTerminal(t *testing.T, script string, args ...string) *os.File {
	t.Helper()
	master, slave, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	defer slave.Close()
	shell := exec.Command("bash", append([]string{"-c", script, "bash"}, args...)...)
	shell.Stdin, shell.Stdout, shell.Stderr = slave, slave, slave
	shell.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	launch(t, shell)
	t.Cleanup(func() { master.Close() })
	go io.Copy(io.Discard, master)
	return master
}

func TestSharedGroupIsNotSignalled(t *testing.T) {
	o := testbed.Observe(t)
	w := wrap(t, "--grace 50ms", o.Argv("call [ child [ ignore TERM publish orphan hang ] ] publish leader await exit"))
	// The neighbour is younger than the workload, and in its group.
	onTerminal(t, `fixture=$1 dir=$2; shift 2
		{ "$fixture" "$dir" await leader.pid; exec "$fixture" "$dir" call [ publish neighbour hang ]; } &
		"$@"; wait`, slices.Concat([]string{testbed.Fixture(t), o.Dir}, w.Args)...)
	leader, orphan, neighbour := o.Await("leader"), o.Await("orphan"), o.Await("neighbour")
	if group := find(t, neighbour.PID).Group; find(t, leader.PID).Group != group || find(t, orphan.PID).Group != group {
		t.Fatal("the workload is not in the caller's group")
	}
	o.Tell("exit")
	if result := w.expect(report.Exit); result.LeftoverCount != 1 || !result.Killed {
		t.Errorf("got %+v", result)
	}
	assertDead(t, leader, orphan)
	assertAlive(t, neighbour)
	if find(t, neighbour.PID).State == proc.Stopped {
		t.Error("the neighbour was stopped")
	}
}

func TestGroupIsKeptUnlessInputIsTheTerminal(t *testing.T) {
	o := testbed.Observe(t)
	w := wrap(t, "", unmarked(o.Argv("call [ child [ publish orphan hang ] ] publish leader hang")))
	keyboard := onTerminal(t, `trap : INT; "$@" </dev/null; read -r _`, w.Args...)
	leader, orphan := o.Await("leader"), o.Await("orphan")
	if group := find(t, leader.PID).Group; group != leader.PID {
		t.Errorf("the leader is in group %d", group)
	}
	keyboard.WriteString("\x03")
	w.expect(report.Canceled)
	assertDead(t, leader, orphan)
}

func TestJobControl(t *testing.T) {
	o := testbed.Observe(t)
	w := wrap(t, "", o.Argv("publish leader hang"))
	keyboard := onTerminal(t, `dir=$1; shift; set -m; "$@"
		echo $? >"$dir/status"; mv "$dir/status" "$dir/first"; read -r _; fg
		echo $? >"$dir/status"; mv "$dir/status" "$dir/second"; read -r _; fg`, append([]string{o.Dir}, w.Args...)...)
	leader := o.Await("leader")
	host := o.Watch("contain", find(t, find(t, leader.PID).Parent).Parent)
	for _, round := range []string{"first", "second"} {
		keyboard.WriteString("\x1a")
		testbed.Await(t, "the shell to see the job stop", func() bool { return o.Has(round) })
		awaitStopped(t, leader, host)
		want := strconv.Itoa(128 + int(syscall.SIGTSTP))
		if status, _ := os.ReadFile(o.Path(round)); strings.TrimSpace(string(status)) != want {
			t.Errorf("the %s stop gave status %q, want %s", round, status, want)
		}
		keyboard.WriteString("\n")
		testbed.Await(t, "fg to continue the job", func() bool {
			return find(t, leader.PID).State != proc.Stopped && find(t, host.PID).State != proc.Stopped
		})
	}
	keyboard.WriteString("\x03")
	if result := w.expect(report.Signal); result.Signal == nil || *result.Signal != "SIGINT" {
		t.Errorf("got %+v", result)
	}
}

func TestOwnTerminal(t *testing.T) {
	var output strings.Builder
	w := wrap(t, "--pty", []string{"sh", "-c", "test -t 0 && test -t 1 && cat"})
	w.Stdin, w.Stdout = strings.NewReader("typed\n"), &output
	if status := w.start().wait(); status != 0 || !strings.Contains(output.String(), "typed") {
		t.Errorf("status %#x, output %q", status, output.String())
	}
}
