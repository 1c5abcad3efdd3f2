package tree

import (
	"context"
	"sync"
	"time"

	"github.com/contain/contain/internal/lease"
	"github.com/contain/contain/report"
	"github.com/contain/contain/windows"
)

// meterInterval is how often a limited workload is looked at.
const meterInterval = 50 * time.Millisecond

// A meter measures a workload and watches its limits.
type meter struct {
	job     windows.Job
	limits  windows.Limits
	cpuTime time.Duration // the job's own limit on it would leave out the kernel's share
	events  chan<- Event

	mu       sync.Mutex
	watcher  *windows.LimitWatcher // nil unless a limit can refuse something
	exceeded report.Reason         // the last that was sent
}

// newMeter is called before the launch. The meter may send Exceeded to events.
func newMeter(job windows.Job, start *lease.Start, events chan<- Event) (m *meter, err error) {
	m = &meter{job: job, cpuTime: start.Limits.CPUTime, events: events}
	m.limits, _ = job.Limits() // a system that cannot say has let the host set none
	if m.limits.Memory != 0 || m.limits.Processes != 0 {
		m.watcher, err = job.WatchLimits()
	}
	return m, err
}

// limited reports whether limits are in force.
func (m *meter) limited() bool { return m.limits != windows.Limits{} || m.cpuTime != 0 }

func (m *meter) watch(ctx context.Context) {
	for m.watcher != nil || m.cpuTime != 0 {
		select {
		case <-ctx.Done():
			return
		case <-time.After(meterInterval):
			m.check()
		}
	}
}

// check sends Exceeded if a limit has been passed, once for each.
func (m *meter) check() {
	m.mu.Lock()
	defer m.mu.Unlock()
	reason := m.exceeded
	if m.watcher != nil && m.watcher.Hits().Memory > 0 && m.limits.Memory != 0 {
		reason = report.OOM
	} else if m.cpuTime != 0 {
		if usage, _ := m.job.Usage(); usage.User+usage.System >= m.cpuTime {
			reason = report.CPUTime
		}
	}
	if reason != m.exceeded {
		m.exceeded = reason
		m.events <- Event{Exceeded: reason}
	}
}

// finish returns the totals. Nothing may be in watch or check.
func (m *meter) finish() (total report.Usage) {
	// The job's I/O counters are not those of a report: they include pipes.
	if usage, err := m.job.Usage(); err == nil {
		total.CPUUser, total.CPUSystem = &report.Duration{Duration: usage.User}, &report.Duration{Duration: usage.System}
		total.MemoryPeak = &usage.MemoryPeak
	}
	if m.watcher != nil {
		defer m.watcher.Close()
		if m.limits.Processes != 0 {
			total.PIDsLimitHits = new(m.watcher.Hits().Processes)
		}
	}
	return total
}
