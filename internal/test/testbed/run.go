package testbed

import (
	"encoding/json"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/contain/contain/report"
)

// Start starts cmd, and kills it when the test ends.
func Start(t testing.TB, cmd *exec.Cmd) {
	t.Helper()
	Check(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Process.Kill() })
}

// Status returns the exit status of a process, or -N if it died of signal N.
func Status(state *os.ProcessState) int {
	if wait, _ := state.Sys().(syscall.WaitStatus); wait.Signaled() {
		return -int(wait.Signal())
	}
	return state.ExitCode()
}

// ReadReport returns a report that must be there already.
func ReadReport(t testing.TB, path string) report.Report {
	t.Helper()
	return parseReport(t, []byte(Read(t, path)))
}

// AwaitReport waits for a report, which must be whole as soon as it can be read.
func AwaitReport(t testing.TB, path string) report.Report {
	t.Helper()
	var data []byte
	Await(t, "the report", func() bool {
		var err error
		data, err = os.ReadFile(path)
		return err == nil
	})
	return parseReport(t, data)
}

func parseReport(t testing.TB, data []byte) (r report.Report) {
	t.Helper()
	if err := json.Unmarshal(data, &r); err != nil {
		t.Fatalf("the report is %q: %v", data, err)
	}
	return r
}
