// Package idle decides when a workload has done nothing for too long.
package idle

import (
	"context"
	"sync/atomic"
	"time"
)

const (
	// samples is how often in one timeout CPU and I/O are read, when they count.
	samples = 8
	// busyShare: a workload that uses under 1/busyShare of a core is not working.
	// Runtimes tick that much even when their program is deadlocked.
	busyShare = 100
	// overslept is how late a timer must be to show that this process was suspended.
	overslept = 500 * time.Millisecond
)

// A Policy says what counts as activity, and how long it may be missing.
type Policy struct {
	Timeout         time.Duration // 0 is never
	Output, CPU, IO bool
}

// A Sample is a reading of a workload's counters.
type Sample struct {
	CPU    time.Duration
	IO     uint64 // bytes read and written
	Paused bool   // it is frozen, so its silence is not its own doing
}

// A Meter notes when output passes. The zero value is ready.
type Meter struct {
	writing atomic.Int32
	last    atomic.Int64 // since epoch
}

var epoch = time.Now()

// Begin marks the arrival of output. Until the matching End the workload is
// waiting for its reader, which is not idleness.
func (m *Meter) Begin() { m.writing.Add(1) }

// End marks the delivery of output.
func (m *Meter) End() {
	m.last.Store(int64(time.Since(epoch)))
	m.writing.Add(-1)
}

func (m *Meter) active(now time.Duration) time.Duration {
	if m.writing.Load() > 0 {
		return now
	}
	return time.Duration(m.last.Load())
}

// Wait returns true once the workload has been idle for the timeout, and false
// if ctx is done first.
func (p Policy) Wait(ctx context.Context, output *Meter, sample func() Sample) bool {
	var before Sample // at the last activity
	active := time.Since(epoch)
	for {
		pause := p.Timeout - (time.Since(epoch) - active)
		if p.CPU || p.IO {
			pause = min(pause, p.Timeout/samples)
		}
		due := time.Since(epoch) + pause
		select {
		case <-ctx.Done():
			return false
		case <-time.After(pause):
		}
		now := time.Since(epoch)
		suspended := now-due > overslept
		if reading := sample(); suspended || p.moved(before, reading) {
			before, active = reading, now
		}
		if p.Output {
			active = max(active, output.active(now))
		}
		if now-active >= p.Timeout {
			return true
		}
	}
}

// moved also counts a fall, which is what the exit of a process can look like.
func (p Policy) moved(before, now Sample) bool {
	return now.Paused ||
		(p.IO && now.IO != before.IO) ||
		(p.CPU && (now.CPU-before.CPU).Abs() > p.Timeout/busyShare)
}
