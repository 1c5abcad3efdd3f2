package promise_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/test/testbed"
	"github.com/contain/contain/named"
	"github.com/contain/contain/report"
)

func TestReleaseJustBeforeTheIdleTimeout(t *testing.T) {
	t.Parallel()
	const idle = testbed.Margin
	o := testbed.Observe(t)
	argv := o.Argv("publish leader await say say . await exit")
	cmd := contain.Command(argv[0], argv[1:]...)
	cmd.IdleTimeout, cmd.ReportPath = idle, o.Path("report")
	output, err := cmd.StdoutPipe()
	testbed.Check(t, errors.Join(err, cmd.Start()))
	began := time.Now()
	o.Await("leader")
	// These times are what is tested: output in mid-timeout, and a life past the first timeout's end.
	time.AfterFunc(time.Until(began.Add(idle/2)), func() { o.Tell("say") })
	testbed.Check(t, testbed.Within(t, "its output", func() error { _, err := output.Read(make([]byte, 2)); return err }))
	testbed.Check(t, cmd.Process.Release())
	time.AfterFunc(time.Until(began.Add(idle+idle/10)), func() { o.Tell("exit") })
	if result := testbed.AwaitReport(t, o.Path("report")); result.Reason != report.Exit {
		t.Errorf("the reason is %s", result.Reason)
	}
}

func TestReleaseOfAWorkloadThatHasJustFinished(t *testing.T) {
	t.Parallel()
	for range 40 {
		cmd := contain.Command("true")
		cmd.TempDirEnv, cmd.Stdout = []string{"TMPDIR"}, io.Discard
		testbed.Check(t, cmd.Start())
		testbed.Check(t, cmd.Process.Release())
	}
}

// stalledReader returns the path of a pipe that is full, and that nobody reads.
func stalledReader(t *testing.T) string {
	r, w, err := os.Pipe()
	testbed.Check(t, err)
	t.Cleanup(func() { r.Close(); w.Close() })
	size, err := unix.FcntlInt(w.Fd(), unix.F_GETPIPE_SZ, 0)
	testbed.Check(t, err)
	w.Write(make([]byte, size))
	return fmt.Sprint("/dev/fd/", w.Fd())
}

func TestStalledReportReaderHoldsNoReleasedName(t *testing.T) {
	t.Parallel()
	o := testbed.Observe(t)
	cmd := contain.Command(testbed.Fixture(t), o.Dir, "await", "exit")
	cmd.Name, cmd.Detach, cmd.ReportPath = "stalled-report", true, stalledReader(t)
	testbed.Check(t, cmd.Start())
	o.Tell("exit")
	if w, err := named.Wait(testbed.Context(t), cmd.Name); err != nil || w.Report.Error == nil {
		t.Errorf("got %+v, %v", w.Report, err)
	}
}

func TestStopRequestWhileTheReportOfWhatIsKeptStalls(t *testing.T) {
	t.Parallel()
	o := testbed.Observe(t)
	argv := o.Argv("detached [ publish kept await exit ] await kept.pid")
	cmd := contain.Command(argv[0], argv[1:]...)
	cmd.Leftovers, cmd.Linger, cmd.ReportPath = contain.KeepLeftovers, contain.NoLinger, stalledReader(t)
	testbed.Check(t, cmd.Start())
	defer o.Tell("exit")
	kept := o.Await("kept")
	testbed.Await(t, "the leftovers to be registered", func() bool {
		all, _ := named.List(t.Context())
		return slices.ContainsFunc(all, func(w named.Workload) bool { return len(w.Processes) > 0 && w.Processes[0].PID == kept.PID })
	})
	cmd.Process.Stop()
	testbed.WantError(t, testbed.Within(t, "Wait to return", cmd.Wait), "its reader has stopped reading")
}

func TestStoppedHostDoesNotKeepTheResultFromOthers(t *testing.T) {
	t.Parallel()
	o := testbed.Observe(t)
	host := exec.Command(testbed.Contain(t), append([]string{"run", "--timeout", testbed.Margin.String(), "--idle-timeout", "1h", "--report", o.Path("report"), "--"},
		o.Argv("publish leader hang")...)...)
	testbed.Start(t, host)
	o.Await("leader")
	testbed.Check(t, host.Process.Signal(syscall.SIGSTOP))
	if result := testbed.AwaitReport(t, o.Path("report")); result.Reason != report.Timeout || !result.OutputTruncated {
		t.Errorf("got %+v", result)
	}
}
