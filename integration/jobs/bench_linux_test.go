package jobs

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/test/testbed"
)

// BenchmarkExec runs true in a warm sandbox, by turns with bubblewrap starting one like it.
func BenchmarkExec(b *testing.B) {
	bwrap, err := exec.LookPath("bwrap")
	if err != nil {
		testbed.Skip(b, "needs bubblewrap")
	}
	u := newUser(b)
	b.Setenv("CONTAIN_STATE_DIR", u.state)
	u.must("start --name job --empty --sandbox")
	peer := strings.Fields("--unshare-all --new-session --die-with-parent --cap-drop ALL --ro-bind /usr /usr --ro-bind /etc /etc --ro-bind-try /opt /opt --ro-bind /sys /sys " +
		"--ro-bind-try /bin /bin --ro-bind-try /sbin /sbin --ro-bind-try /lib /lib --ro-bind-try /lib64 /lib64 --proc /proc --dev /dev --tmpfs /tmp --bind " + u.Dir + " " + u.Dir + " /bin/true")
	runs := []func() error{
		func() error { return exec.Command(bwrap, peer...).Run() },
		func() error { return u.command("exec", "job", "/bin/true").Run() },
		func() error { return (&contain.Cmd{Path: "/bin/true", Job: "job"}).Run() },
	}
	times := make([][]time.Duration, len(runs))
	for b.Loop() {
		for i, run := range runs {
			began := time.Now()
			testbed.Check(b, run())
			times[i] = append(times[i], time.Since(began))
		}
	}
	median := func(i int) float64 { return float64(slices.Sorted(slices.Values(times[i]))[len(times[i])/2]) }
	b.ReportMetric(median(0)/1e6, "bwrap-ms")
	b.ReportMetric(median(1)/median(0), "command/bwrap")
	b.ReportMetric(median(2)/median(0), "library/bwrap")
}
