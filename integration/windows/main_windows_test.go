package windows_test

import (
	"errors"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/windows"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/sys/console"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/report"
)

func TestMain(m *testing.M) {
	console.IgnoreCtrlC(false) // a test runner may have passed it down
	testbed.Main(m)
}

// needWindows skips, under Wine, a test of something that Wine lacks.
func needWindows(t *testing.T, what string) {
	t.Helper()
	if testbed.Current() == testbed.Wine {
		testbed.SkipFor(t, testbed.Native, "Wine has no "+what)
	}
}

// roomy returns a timeout in which a small workload can start, however slow the machine is now.
func roomy(t *testing.T) time.Duration {
	h, began := newHost(t, "exit 0"), time.Now()
	h.start().wait(0)
	return max(2*time.Second, 5*time.Since(began))
}

// command returns a library command that runs script, and its observer.
func command(t *testing.T, script string) (*contain.Cmd, *testbed.Observer) {
	o := testbed.Observe(t)
	args := o.Argv(script)
	return contain.Command(args[0], args[1:]...), o
}

func start(t *testing.T, cmd *contain.Cmd) {
	t.Helper()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { cmd.Process.Kill() })
}

// A host is a running "contain run".
type host struct {
	*testbed.Observer
	t   *testing.T
	cmd *exec.Cmd
}

// newHost prepares contain on a console of its own, where no event can reach the test.
func newHost(t *testing.T, script string, flags ...string) *host {
	h := &host{Observer: testbed.Observe(t), t: t}
	args := slices.Concat([]string{"run", "--report", h.Path("report")}, flags, []string{"--"}, h.Argv(script))
	h.cmd = exec.Command(testbed.Contain(t), args...)
	h.cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_NO_WINDOW}
	// Files, so that Wait is about contain and not about who holds a pipe.
	output, err := os.Create(h.Path("output"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { output.Close() })
	h.cmd.Stdout, h.cmd.Stderr = output, output
	return h
}

func (h *host) start() *host {
	h.t.Helper()
	testbed.Start(h.t, h.cmd)
	return h
}

// wait waits for contain to exit with status.
func (h *host) wait(status uint32) {
	h.t.Helper()
	err := testbed.Within(h.t, "contain to exit", h.cmd.Wait)
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		h.t.Fatal(err)
	}
	if got := uint32(h.cmd.ProcessState.ExitCode()); got != status {
		h.t.Errorf("contain exited with %d, want %d; it printed %q", got, status, h.output())
	}
}

func (h *host) output() string {
	text, _ := os.ReadFile(h.Path("output"))
	return string(text)
}

// report waits for the report, which must give reason.
func (h *host) report(reason report.Reason) report.Report {
	h.t.Helper()
	r := testbed.AwaitReport(h.t, h.Path("report"))
	if r.Reason != reason || r.Backend != report.Job || r.SurvivorCount != 0 {
		h.t.Errorf("the report has reason %q, back end %q and %d survivors; want %q, job and none", r.Reason, r.Backend, r.SurvivorCount, reason)
	}
	return r
}

// suspend stops every thread of a process that the test holds.
func suspend(t *testing.T, pid int) {
	t.Helper()
	process, err := windows.OpenProcess(windows.PROCESS_SUSPEND_RESUME, false, uint32(pid))
	if err != nil {
		t.Fatal(err)
	}
	defer windows.CloseHandle(process)
	if status, _, _ := windows.NewLazySystemDLL("ntdll.dll").NewProc("NtSuspendProcess").Call(uintptr(process)); status != 0 {
		t.Fatal(windows.NTStatus(status))
	}
}

func lists(processes []report.Process, pid int) bool {
	return slices.ContainsFunc(processes, func(p report.Process) bool { return p.PID == pid })
}
