// Package bench_test measures contain beside its peers. Each benchmark takes
// turns with its peer and reports the ratio of their medians.
package bench_test

import (
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/contain/contain/internal/test/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// A contender does the work once, and says how long the part that counts took.
type contender struct {
	name string
	run  func() time.Duration
}

// compare reports each contender's median, and that of the first over that of the second.
func compare(b *testing.B, rounds int, contenders ...contender) {
	times := make([][]time.Duration, len(contenders))
	for b.Loop() {
		for range rounds {
			for i, c := range contenders {
				times[i] = append(times[i], c.run())
			}
		}
	}
	for i, c := range contenders {
		b.ReportMetric(median(times[i]), c.name+"-ms")
	}
	b.ReportMetric(median(times[0])/median(times[1]), "ratio")
	b.ReportMetric(0, "ns/op")
}

func median(times []time.Duration) (milliseconds float64) {
	slices.Sort(times)
	return times[len(times)/2].Seconds() * 1000
}

func timed(b *testing.B, f func() error) time.Duration {
	began := time.Now()
	if err := f(); err != nil {
		b.Fatal(err)
	}
	return time.Since(began)
}

func command(b *testing.B, name string, args ...string) contender {
	path, err := exec.LookPath(args[0])
	if err != nil {
		b.Skip(err)
	}
	return contender{name, func() time.Duration { return timed(b, exec.Command(path, args[1:]...).Run) }}
}
