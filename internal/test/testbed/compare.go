package testbed

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"
)

// A Contender does a benchmark's work once, and says how long the part that counts took.
type Contender struct {
	Name string
	Run  func() time.Duration
}

// Timed returns a contender all of whose work counts.
func Timed(b *testing.B, name string, work func() error) Contender {
	return Contender{name, func() time.Duration { return Time(b, work) }}
}

// Time returns how long work takes, which must succeed.
func Time(b *testing.B, work func() error) time.Duration {
	began := time.Now()
	Check(b, work())
	return time.Since(began)
}

// Program returns a contender that runs argv in dir. It skips the benchmark if there is no such program.
func Program(b *testing.B, name, dir string, argv ...string) Contender {
	path, err := exec.LookPath(argv[0])
	if err != nil {
		b.Skip(err)
	}
	return Timed(b, name, func() error {
		cmd := exec.Command(path, argv[1:]...)
		cmd.Dir = dir
		return cmd.Run()
	})
}

// Bubblewrap returns a contender that runs argv with the namespaces and mounts of a sandbox in dir.
func Bubblewrap(b *testing.B, dir string, argv ...string) Contender {
	like := strings.Fields(`bwrap --unshare-all --die-with-parent --new-session --cap-drop ALL
		--ro-bind /usr /usr --ro-bind /etc /etc --ro-bind /sys /sys --ro-bind-try /opt /opt
		--symlink usr/bin /bin --symlink usr/sbin /sbin --symlink usr/lib /lib --symlink usr/lib64 /lib64
		--proc /proc --dev /dev --tmpfs /tmp`)
	return Program(b, "bwrap", dir, slices.Concat(like, []string{"--bind", dir, dir}, argv)...)
}

// Compare has the contenders take turns, for a multiple of rounds. It reports
// each one's median time, and the ratio of the first's to the second's.
//
// Where it can, it does the same for their mean processor time. That is of the
// whole turn, and of every process that the benchmark has ever started.
func Compare(b *testing.B, rounds int, contenders ...Contender) {
	times, used := make([][]time.Duration, len(contenders)), make([]time.Duration, len(contenders))
	for b.Loop() {
		for range rounds {
			for i, c := range contenders {
				before := processorTime()
				times[i] = append(times[i], c.Run())
				used[i] += processorTime() - before
			}
		}
	}
	for i, c := range contenders {
		b.ReportMetric(Median(times[i]).Seconds()*1000, c.Name+"-ms")
		if used[i] > 0 {
			b.ReportMetric(used[i].Seconds()*1000/float64(len(times[i])), c.Name+"-cpu-ms")
		}
	}
	b.ReportMetric(float64(Median(times[0]))/float64(Median(times[1])), "ratio")
	if used[1] > 0 {
		b.ReportMetric(float64(used[0])/float64(used[1]), "cpu-ratio")
	}
	b.ReportMetric(0, "ns/op")
}

// Median sorts times, and returns the middle one.
func Median(times []time.Duration) time.Duration {
	slices.Sort(times)
	return times[len(times)/2]
}
