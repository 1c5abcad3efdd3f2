package relay

import (
	"math"
	"sync/atomic"
	"time"
)

// A Meter notes when output passes. The zero value is ready.
type Meter struct {
	writing atomic.Int32
	last    atomic.Int64 // since epoch
}

var epoch = time.Now()

func (m *Meter) begin() { m.writing.Add(1) }

func (m *Meter) end() {
	m.last.Store(int64(time.Since(epoch)))
	m.writing.Add(-1)
}

// Silence returns how long no output has passed. A wait for a slow reader is not silence.
func (m *Meter) Silence() time.Duration {
	if m.writing.Load() > 0 {
		return 0
	}
	if last := m.last.Load(); last != 0 {
		return time.Since(epoch) - time.Duration(last)
	}
	return math.MaxInt64
}
