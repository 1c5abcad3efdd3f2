package mcp_test

import (
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/test/testbed"
)

// BenchmarkMCPRun takes turns between a call and bubblewrap with like confinement.
func BenchmarkMCPRun(b *testing.B) {
	c := connect(b)
	var ours, theirs time.Duration
	for b.Loop() {
		began := time.Now()
		c.run("true")
		ours += time.Since(began)
		began = time.Now()
		testbed.Check(b, exec.Command("bwrap", "--unshare-all", "--die-with-parent", "--new-session", "--ro-bind", "/", "/", "--bind", c.Dir, c.Dir,
			"--dev", "/dev", "--proc", "/proc", "--tmpfs", "/dev/shm", "bash", "-c", "true").Run())
		theirs += time.Since(began)
	}
	b.ReportMetric(float64(ours)/float64(theirs), "x-bubblewrap")
}

// BenchmarkMCPFootprint gives what the server and the job's supervisor gain from the 1,000th call to the 10,000th.
func BenchmarkMCPFootprint(b *testing.B) {
	c := connect(b)
	measure := func(calls int) (resident int64, descriptors int) {
		for range calls {
			c.run("echo hello")
		}
		for _, pid := range append(procfs.Children(c.server.Process.Pid), c.server.Process.Pid) {
			s, _ := procfs.ReadStat(pid)
			open, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
			resident, descriptors = resident+s.Resident, descriptors+len(open)
		}
		return resident, descriptors
	}
	for b.Loop() {
		resident, descriptors := measure(1000)
		laterResident, laterDescriptors := measure(9000)
		b.ReportMetric(float64(laterResident-resident)/(1<<20), "MiB-gained")
		b.ReportMetric(float64(laterDescriptors-descriptors), "descriptors-gained")
	}
}
