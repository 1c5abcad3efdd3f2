package linux

import (
	"context"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/contain/contain/internal/backend"
	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// A meter measures a workload and watches its limits.
type meter struct {
	family   *family
	v1       *v1Meter
	limited  bool // its cgroup has limits
	restarts bool // so it outlives a kill for its memory limit, and each is told once

	// The kills, and the times that the limit was reached, when a service was last told of one.
	toldKills, toldOOMs atomic.Uint64

	// The totals of those reaped.
	user, system  atomic.Int64  // nanoseconds
	read, written atomic.Int64  // bytes
	largest       atomic.Uint64 // resident bytes

	reapedBefore time.Duration // by the family's guest, of earlier commands
}

// reaped returns the processor time of those who have been.
func (m *meter) reaped() time.Duration {
	if guest := m.family.parent; guest != nil {
		return max(0, procfs.Look(guest.PID, 0).ChildCPU-m.reapedBefore)
	}
	return time.Duration(m.user.Load() + m.system.Load())
}

// watchMemory sends an event when the kernel kills for the workload's limit, until ctx is done.
func (t *tree) watchMemory(ctx context.Context) {
	exceeded := func(events map[string]uint64) bool {
		if !t.meter.killedForLimit(events) || (t.launcher != nil && !t.launcher.blame(nil, nil)) {
			return false
		}
		t.exceed(ctx)
		return !t.meter.restarts
	}
	if v1 := t.meter.v1; v1.memory != "" {
		v1.awaitKill(ctx, exceeded)
	} else {
		_ = t.group.Await(ctx, "memory.events", exceeded) // without the controller there is no such file
	}
}

func (t *tree) exceed(ctx context.Context) {
	select {
	case t.events <- backend.Event{Exceeded: report.OOM}:
	case <-ctx.Done():
	}
}

// outOfMemory reports whether it has. It does not lag as the watch does.
func (t *tree) outOfMemory() bool {
	m := &t.meter
	return m.limited && m.killedForLimit(m.counters("memory.events")) && (t.launcher == nil || t.launcher.outOfMemory())
}

// killedForLimit tells a kill for this workload's limit from one for a nested
// run's, an enclosing cgroup's or the machine's, which events counts too.
func (m *meter) killedForLimit(events map[string]uint64) bool {
	kills, told := events["oom_kill"], m.toldKills.Load()
	if kills <= told {
		return false
	}
	ooms := m.counters("memory.events.local")["oom"]
	if !m.restarts {
		return ooms > 0
	}
	return m.toldKills.CompareAndSwap(told, kills) && m.toldOOMs.Swap(ooms) < ooms
}

// counters is nil for a file that the workload lacks.
func (m *meter) counters(file string) map[string]uint64 {
	if m.family.group == "" {
		return nil
	} else if counters, ok := m.v1.counters(file); ok {
		return counters
	}
	counters, _ := m.family.group.Counters(file)
	return counters
}

// add accounts for a reaped child, and for those that it had waited for.
func (m *meter) add(usage *syscall.Rusage) {
	const block = 512
	m.largest.Store(max(m.largest.Load(), uint64(usage.Maxrss)<<10))
	m.user.Add(usage.Utime.Nano())
	m.system.Add(usage.Stime.Nano())
	m.read.Add(int64(usage.Inblock) * block)    //nolint:unconvert // it is 32 bits on some systems
	m.written.Add(int64(usage.Oublock) * block) //nolint:unconvert // likewise
}

// sample falls back for memory on resident sizes, which count a shared page more than once.
func (m *meter) sample(more backend.Measures) wire.Sample {
	sample := wire.Sample{CPU: m.cpuTime(), Paused: m.counters("cgroup.events")["frozen"] != 0}
	if more&backend.Memory != 0 {
		if sample.Memory = counter(m.counters("memory.current"), ""); sample.Memory == nil {
			sample.Memory = new(uint64)
			for member := range m.family.members() {
				*sample.Memory += uint64(member.Resident)
			}
		}
	}
	if more&backend.IO != 0 {
		for member := range m.family.members() {
			sample.IO += procfs.Transferred(member.PID)
		}
	}
	return sample
}

// cpuTime returns what the workload has used so far.
func (m *meter) cpuTime() time.Duration {
	if used, ok := m.counters("cpu.stat")["usage_usec"]; ok {
		return time.Duration(used) * time.Microsecond
	}
	total := m.reaped()
	for s := range m.family.descendants() {
		total += s.CPU + s.ChildCPU
	}
	return total
}
