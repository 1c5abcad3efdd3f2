package diagnosis

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"
	"time"

	"github.com/contain/contain/internal/test/testbed"
)

// Only sampling may wake the supervisor of a sleeping workload.
func TestNoWakeUpWithoutSampling(t *testing.T) {
	t.Parallel()
	r := begin(t, "--timeout 1h --show-args --before-stop true", "sh", "-c", "echo $PPID >s; mv s supervisor.pid; exec sleep 100")
	pid := r.Await("supervisor").PID
	switches := func() (all string) {
		files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", pid))
		for _, file := range files {
			status, _ := os.ReadFile(file)
			all += regexp.MustCompile(`\nvoluntary_ctxt_switches:.*`).FindString(string(status))
		}
		return all
	}
	// That is several times the longest pause between surveys of one process.
	const quiet = time.Second
	last, since := "", time.Now()
	testbed.Await(t, "a second with no wake-up", func() bool {
		if now := switches(); now != last || now == "" {
			last, since = now, time.Now()
		}
		return time.Since(since) > quiet
	})
	r.cmd.Process.Signal(syscall.SIGTERM)
	r.wait(-int(syscall.SIGTERM))
}
