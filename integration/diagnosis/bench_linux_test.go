package diagnosis

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/test/testbed"
)

// BenchmarkTimeline compiles C with make -j, with and without a timeline. Besides
// the ratio of their times it gives a steadier one: the supervisor's processor time to the build's.
func BenchmarkTimeline(b *testing.B) {
	need(b, "make", "cc")
	var source strings.Builder
	for i := range 60 {
		fmt.Fprintf(&source, "int f%d(int *a, int n) { int s = 0; for (int i = 0; i < n; i++) for (int j = 0; j < i; j++) s += a[i] * a[j] %% %d; return s; }\n", i, i+3)
	}
	var elapsed [2]time.Duration
	var supervisor, build time.Duration
	for b.Loop() {
		for i, flags := range [][]string{nil, {"--timeline", "t.html"}} {
			r := prepare(b, flags, "sh", "-c", "make -s -j4; cat /proc/$PPID/task/*/schedstat >supervisor").asCaller()
			testbed.WriteProgram(b, r.Path("a.c"), []byte(source.String()))
			testbed.WriteProgram(b, r.Path("Makefile"), []byte("all: $(addsuffix .o,$(shell seq 8))\n%.o:\n\tcc -O2 -c a.c -o $@\n"))
			began := time.Now()
			r.start().wait(0)
			if elapsed[i] += time.Since(began); flags != nil {
				for line := range strings.Lines(r.read("supervisor")) {
					supervisor += time.Duration(procfs.Numbers([]byte(line))[0])
				}
				build += r.report.Usage.CPUUser.Duration + r.report.Usage.CPUSystem.Duration
			}
		}
	}
	b.ReportMetric(float64(elapsed[1])/float64(elapsed[0]), "x-elapsed")
	b.ReportMetric(100*float64(supervisor)/float64(build), "%-of-build-cpu")
}

// BenchmarkThousand gives the supervisor's share of a processor while it samples 1,000 processes.
func BenchmarkThousand(b *testing.B) {
	for _, flags := range []string{"--timeline=t.html", "--backend=subreaper --pids=1005 --sampled-limits --timeline=t.html", "--backend=pgroup --pids=1005 --sampled-limits"} {
		b.Run(flags, func(b *testing.B) {
			for b.Loop() {
				r := prepare(b, strings.Fields(flags), "sh", "-c", "for i in $(seq 1000); do sleep 100 & done; echo $PPID >s; mv s supervisor.pid; wait").asCaller().start()
				pid := r.Await("supervisor").PID
				before, _ := procfs.ReadStat(pid)
				const window = 15 * time.Second
				time.Sleep(window)
				after, _ := procfs.ReadStat(pid)
				r.cmd.Process.Signal(syscall.SIGTERM)
				r.wait(-int(syscall.SIGTERM))
				b.ReportMetric(100*float64(after.CPU-before.CPU)/float64(window), "%-of-a-processor")
				b.ReportMetric(float64(r.report.Sampled.Samples), "samples")
			}
		})
	}
}

// BenchmarkPastTheLimit gives how far past 256 MiB a process gets that fills memory as fast as it
// can. One that was forked may share pages, which makes a sample dearer.
func BenchmarkPastTheLimit(b *testing.B) {
	const limit = 256 << 20
	for name, start := range map[string]string{"alone": "fill()", "forked": `child("hog", fill)`} {
		b.Run(name, func(b *testing.B) {
			var over []float64
			for b.Loop() {
				r := begin(b, "--backend subreaper --sampled-limits --memory 256M", script(b, "def fill(): kept = b'x' * (4 << 30); hang()\n"+start+"; hang()")...).wait(137)
				over = append(over, (float64(*r.report.Usage.MaxRSS)-limit)/(1<<20))
			}
			slices.Sort(over)
			b.ReportMetric(over[len(over)/2], "median-MiB")
			b.ReportMetric(over[len(over)-1], "most-MiB")
		})
	}
}
