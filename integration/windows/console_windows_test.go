package windows_test

import (
	"fmt"
	"os/exec"
	"syscall"
	"testing"

	"golang.org/x/sys/windows"

	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

// press types Ctrl-C or Ctrl-Break at the host's console, from outside the workload.
func (h *host) press(key string) {
	args := h.Argv(fmt.Sprintf("attach %d press %s hang", h.cmd.Process.Pid, key))
	keyboard := exec.Command(args[0], args[1:]...)
	keyboard.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.DETACHED_PROCESS}
	if err := keyboard.Start(); err != nil {
		h.t.Fatal(err)
	}
	h.t.Cleanup(func() { keyboard.Process.Kill() })
	testbed.Within(h.t, "the key to end the process that pressed it", keyboard.Wait)
}

func TestCtrlCIsTheLeadersBusiness(t *testing.T) {
	// Wine sends an event only to its sender's process group, so the leader presses too.
	h := newHost(t, "on C [ touch heard ] publish leader await type press C await heard pause 300ms exit 5", "--grace", "0").start()
	h.Await("leader")
	h.press("C")
	h.Tell("type")
	h.wait(5)
	h.report(report.Exit)
}

func TestCtrlCEndsTheWaitForLeftovers(t *testing.T) {
	h := newHost(t, "child [ ignore C publish left hang ] publish leader await exit",
		"--leftovers", "wait", "--grace", "100ms").start()
	h.Await("left")
	leader := h.Await("leader")
	h.Tell("exit")
	testbed.Await(t, "the leader to exit", leader.Gone)
	h.press("C")
	h.wait(0)
	h.AssertGone()
	h.report(report.Canceled)
}

func TestCtrlBreakIsAStopRequest(t *testing.T) {
	needWindows(t, "CTRL_BREAK")
	h := newHost(t, "ignore BREAK publish leader hang", "--grace", "100ms").start()
	h.Await("leader")
	h.press("BREAK")
	h.wait(killedStatus)
	h.AssertGone()
	h.report(report.Canceled)
}

// The test is the host here, and would die of a CTRL_BREAK that reached it.
func TestStopSendsBreakToTheWorkloadAlone(t *testing.T) {
	needWindows(t, "CTRL_BREAK")
	for name, flags := range map[string]uint32{
		"shared console": 0, "own group": windows.CREATE_NEW_PROCESS_GROUP, "own console": windows.CREATE_NO_WINDOW,
	} {
		t.Run(name, func(t *testing.T) {
			other := bystander(t, testbed.Observe(t))
			cmd, o := command(t, "child [ on BREAK [ touch heard exit 0 ] publish child hang ] on BREAK [ exit 9 ] publish leader hang")
			cmd.SysProcAttr, cmd.Grace = &syscall.SysProcAttr{CreationFlags: flags}, testbed.Patience()
			start(t, cmd)
			o.Await("leader")
			o.Await("child")
			cmd.Process.Stop()
			testbed.Within(t, "Wait", cmd.Wait)
			o.AssertGone()
			if cmd.ProcessState.ExitCode() != 9 || cmd.Result.Killed || !o.Has("heard") {
				t.Errorf("%v; the child heard: %v; %+v", cmd.ProcessState, o.Has("heard"), cmd.Result)
			}
			if other.Exited() {
				t.Error("a bystander on the same console was stopped")
			}
		})
	}
}

func TestHostWithNoConsole(t *testing.T) {
	h := newHost(t, "say hello exit 4")
	h.cmd.SysProcAttr.CreationFlags = windows.DETACHED_PROCESS
	h.start().wait(4)
	if got := h.output(); got != "hello\n" {
		t.Errorf("the output is %q", got)
	}
}
