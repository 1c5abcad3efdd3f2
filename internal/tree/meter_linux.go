package tree

import (
	"sync/atomic"
	"syscall"
	"time"

	"github.com/contain/contain/internal/lease"
	"github.com/contain/contain/report"
)

// A meter measures a workload and watches its limits.
type meter struct {
	family *family

	user, system atomic.Int64 // of those reaped, in nanoseconds
}

// newMeter is called before the launch. The meter may send Exceeded to events.
func newMeter(_ *lease.Start, f *family, _ chan<- Event) *meter { return &meter{family: f} }

// watch is called once the leader is running.
func (m *meter) watch() {}

// limited reports whether limits are in force.
func (m *meter) limited() bool { return false }

// exceeded returns the limit that has been passed, if any.
func (m *meter) exceeded() report.Reason { return "" }

// add accounts for a reaped child, and for those that it had waited for.
func (m *meter) add(usage *syscall.Rusage) {
	m.user.Add(usage.Utime.Nano())
	m.system.Add(usage.Stime.Nano())
}

// cpuTime returns what the workload has used so far.
func (m *meter) cpuTime() time.Duration {
	if group := m.family.group; group != "" {
		if stat, err := group.Counters("cpu.stat"); err == nil {
			return time.Duration(stat["usage_usec"]) * time.Microsecond
		}
	}
	total := time.Duration(m.user.Load() + m.system.Load())
	for s := range m.family.descendants() {
		total += s.CPU + s.ChildCPU
	}
	return total
}

// finish stops watching, and returns the totals.
func (m *meter) finish() report.Usage {
	user, system := time.Duration(m.user.Load()), time.Duration(m.system.Load())
	if group := m.family.group; group != "" {
		if stat, err := group.Counters("cpu.stat"); err == nil {
			user, system = time.Duration(stat["user_usec"])*time.Microsecond, time.Duration(stat["system_usec"])*time.Microsecond
		}
	}
	return report.Usage{CPUUser: &report.Duration{Duration: user}, CPUSystem: &report.Duration{Duration: system}}
}
