package job

import (
	"context"
	"sync"
	"time"

	"github.com/contain/contain/internal/backend"
	"github.com/contain/contain/report"
	"github.com/contain/contain/windows"
)

// meterInterval is how often a limited workload is looked at.
const meterInterval = 50 * time.Millisecond

// A meter measures a workload and watches its limits.
type meter struct {
	job    windows.Job
	limits windows.Limits
	events chan<- backend.Event

	mu       sync.Mutex
	watcher  *windows.LimitWatcher // nil unless a limit can refuse something
	exceeded bool
}

// newMeter is called before the launch. The meter may send Exceeded to events.
func newMeter(job windows.Job, events chan<- backend.Event) (m *meter, err error) {
	m = &meter{job: job, events: events}
	m.limits, _ = job.Limits() // a system that cannot say has let the host set none
	if m.limits.Memory != 0 || m.limits.Processes != 0 {
		m.watcher, err = job.WatchLimits()
	}
	return m, err
}

func (m *meter) watch(ctx context.Context) {
	for m.limits.Memory != 0 {
		select {
		case <-ctx.Done():
			return
		case <-time.After(meterInterval):
			m.check(false)
		}
	}
}

// check sends Exceeded, once, if memory has been refused. The refusals of a nested
// job are told in the same words, so one counts only if this job has come near its
// own limit, or the leader has failed.
func (m *meter) check(failed bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.limits.Memory != 0 && !m.exceeded && m.watcher.Hits().Memory > 0 && (failed || m.nearLimit()) {
		m.exceeded = true
		m.events <- backend.Event{Exceeded: report.OOM}
	}
}

func (m *meter) nearLimit() bool {
	usage, err := m.job.Usage()
	return err != nil || usage.MemoryPeak >= m.limits.Memory-m.limits.Memory/8
}

// finish returns the totals. Nothing may be in watch or check.
func (m *meter) finish() (total report.Usage) {
	// The job's I/O counters are not those of a report: they include pipes.
	if usage, err := m.job.Usage(); err == nil {
		total.CPUUser, total.CPUSystem = &report.Duration{Duration: usage.User}, &report.Duration{Duration: usage.System}
		total.MemoryPeak, total.MaxRSS = &usage.MemoryPeak, &usage.ProcessPeak
	}
	if m.watcher != nil {
		defer m.watcher.Close()
		if m.limits.Processes != 0 {
			total.PIDsLimitHits = new(m.watcher.Hits().Processes)
		}
	}
	return total
}
