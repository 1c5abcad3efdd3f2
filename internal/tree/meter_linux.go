package tree

import (
	"context"
	"runtime"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/contain/contain/internal/lease"
	"github.com/contain/contain/report"
)

// The kernel has no event for a tree's CPU time, so it is read at intervals within these bounds.
const (
	shortestReading = 20 * time.Millisecond
	longestReading  = time.Second
)

// A meter measures a workload and watches its limits.
type meter struct {
	family *family
	limits lease.Limits
	events chan<- Event
	stop   context.CancelFunc

	// The totals of those reaped.
	user, system  atomic.Int64 // nanoseconds
	read, written atomic.Int64 // bytes
}

// newMeter is called before the launch. The meter may send Exceeded to events.
func newMeter(start *lease.Start, f *family, events chan<- Event) *meter {
	return &meter{family: f, limits: start.Limits, events: events, stop: func() {}}
}

// watch is called once the leader is running.
func (m *meter) watch() {
	if !m.limited() {
		return
	}
	var ctx context.Context
	ctx, m.stop = context.WithCancel(context.Background())
	if m.limits.Resources {
		go m.watchMemory(ctx)
	}
	if m.limits.CPUTime > 0 {
		go m.watchCPUTime(ctx)
	}
}

func (m *meter) watchMemory(ctx context.Context) {
	// Without a memory controller the file is missing, and there is nothing to watch.
	if m.family.group.Await(ctx, "memory.events", m.killedForLimit) == nil {
		m.announce(ctx, report.OOM)
	}
}

func (m *meter) watchCPUTime(ctx context.Context) {
	for left := m.limits.CPUTime; left > 0; left = m.limits.CPUTime - m.cpuTime() {
		soonest := left / time.Duration(runtime.NumCPU())
		select {
		case <-time.After(min(max(soonest, shortestReading), longestReading)):
		case <-ctx.Done():
			return
		}
	}
	m.announce(ctx, report.CPUTime)
}

func (m *meter) announce(ctx context.Context, limit report.Reason) {
	select {
	case m.events <- Event{Exceeded: limit}:
	case <-ctx.Done():
	}
}

// limited reports whether limits are in force.
func (m *meter) limited() bool { return m.limits.Resources || m.limits.CPUTime > 0 }

// exceeded returns the limit for which the kernel has killed, if any. It does not lag as the watch does.
func (m *meter) exceeded() report.Reason {
	if m.limits.Resources && m.killedForLimit(m.counters("memory.events")) {
		return report.OOM
	}
	return ""
}

// killedForLimit tells a kill for this workload's limit from one for a nested
// run's, an enclosing cgroup's or the machine's, which events counts too.
func (m *meter) killedForLimit(events map[string]uint64) bool {
	return events["oom_kill"] > 0 && m.counters("memory.events.local")["oom"] > 0
}

// counters is nil for a file that the workload lacks.
func (m *meter) counters(file string) map[string]uint64 {
	if m.family.group == "" {
		return nil
	}
	counters, _ := m.family.group.Counters(file)
	return counters
}

// add accounts for a reaped child, and for those that it had waited for.
func (m *meter) add(usage *syscall.Rusage) {
	const block = 512
	m.user.Add(usage.Utime.Nano())
	m.system.Add(usage.Stime.Nano())
	m.read.Add(int64(usage.Inblock) * block)    //nolint:unconvert // it is 32 bits on some systems
	m.written.Add(int64(usage.Oublock) * block) //nolint:unconvert // likewise
}

// cpuTime returns what the workload has used so far.
func (m *meter) cpuTime() time.Duration {
	if used, ok := m.counters("cpu.stat")["usage_usec"]; ok {
		return time.Duration(used) * time.Microsecond
	}
	total := time.Duration(m.user.Load() + m.system.Load())
	for s := range m.family.descendants() {
		total += s.CPU + s.ChildCPU
	}
	return total
}

// finish stops watching, and returns the totals.
func (m *meter) finish() report.Usage {
	m.stop()
	return m.usage()
}
