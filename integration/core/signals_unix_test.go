//go:build unix

package core_test

import (
	"os"
	"syscall"
	"testing"

	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

func TestStopRequestUsesItsOwnSignal(t *testing.T) {
	for name, sig := range map[string]syscall.Signal{"TERM": syscall.SIGTERM, "INT": syscall.SIGINT, "QUIT": syscall.SIGQUIT} {
		r := prepare(t, "--grace 1h --stop-signal USR1", "detached [ on "+name+" [ exit 0 ] publish escapee hang ] on "+name+" [ exit 5 ] publish leader hang").start()
		r.await("leader")
		r.await("escapee")
		r.host.Signal(sig)
		r.expect(5, report.Canceled)
		r.AssertGone()
		r.expectStderr("")
	}
}

func TestRepeatedStopRequestSkipsTheGrace(t *testing.T) {
	t.Parallel()
	r := prepare(t, "--grace 1h", "ignore TERM publish leader hang").start()
	leader := r.await("leader")
	testbed.Await(t, "repeated signals to bring the kill", func() bool { r.host.Signal(syscall.SIGTERM); return leader.Exited() })
	if result := r.expect(-9, report.Canceled); result.Wall.Seconds() < 1 {
		t.Errorf("it was killed after only %v", result.Wall)
	}
}

func TestOtherSignalsGoToTheLeaderAlone(t *testing.T) {
	r := prepare(t, "", "child [ publish child await exit ] on HUP [ touch HUP ] on USR1 [ touch USR1 ] on USR2 [ touch USR2 ] on WINCH [ touch WINCH ] publish leader await exit").start()
	r.await("leader")
	child := r.await("child")
	for name, sig := range map[string]syscall.Signal{"HUP": syscall.SIGHUP, "USR1": syscall.SIGUSR1, "USR2": syscall.SIGUSR2, "WINCH": syscall.SIGWINCH} {
		r.host.Signal(sig)
		testbed.Await(t, name+" to arrive", func() bool { return r.Has(name) })
	}
	if child.Exited() {
		t.Error("the child was signalled")
	}
	r.Tell("exit")
	r.expect(0, report.Exit)
}

func TestContainDiesOfTheLeadersSignal(t *testing.T) {
	for name, sig := range map[string]syscall.Signal{"SEGV": syscall.SIGSEGV, "ABRT": syscall.SIGABRT, "PIPE": syscall.SIGPIPE, "USR1": syscall.SIGUSR1, "KILL": syscall.SIGKILL} {
		r := prepare(t, "", "")
		r.cmd.Args = append(r.cmd.Args[:len(r.cmd.Args)-2], "sh", "-c", "ulimit -c 0; kill -"+name+" $$")
		r.cmd.Dir = r.Dir
		r.behind("sh", "-c", `ulimit -c "$(ulimit -H -c)"; exec "$@"`, "sh").start().expect(-int(sig), report.Signal)
		if r.cmd.ProcessState.Sys().(syscall.WaitStatus).CoreDump() {
			t.Errorf("contain dumped core for %s", name)
		}
	}
}

func TestStalledReadersDoNotDelayTheEnding(t *testing.T) {
	t.Parallel()
	for _, flags := range []string{"", "--idle-timeout 1h", "--events /dev/stdout"} {
		unread, pipe, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}
		defer unread.Close()
		defer pipe.Close()
		r := prepare(t, "--timeout 500ms "+flags, "flood 100000000")
		r.cmd.Stdout, r.cmd.Stderr = pipe, pipe
		r.start().expect(124, report.Timeout)
	}
}
