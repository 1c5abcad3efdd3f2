package named_test

import (
	"strconv"
	"testing"
	"time"
)

// BenchmarkPS compares the time of contain ps with 200 servers and with 10.
func BenchmarkPS(b *testing.B) {
	with := func(count int) *user {
		u := newUser(b)
		for i := range count {
			u.ok(u.fixture("start --name w"+strconv.Itoa(i), "listen port hang")...)
		}
		if listed := len(u.list()); listed != count {
			b.Fatalf("%d of %d workloads are listed", listed, count)
		}
		return u
	}
	measure := func(u *user) time.Duration {
		began := time.Now()
		u.ok("ps")
		return time.Since(began)
	}
	// The few are measured before the many exist, so that they do not pay for them.
	const rounds = 30
	var few, many time.Duration
	small := with(10)
	for range rounds {
		few += measure(small)
	}
	small.ok("stop", "--all")
	large := with(200)
	for b.Loop() {
		many += measure(large)
	}
	b.ReportMetric(float64(many)/float64(b.N)/(float64(few)/rounds), "ratio")
}
