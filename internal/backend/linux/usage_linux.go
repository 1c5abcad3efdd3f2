package linux

import (
	"cmp"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/cgroup"
	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/report"
)

// usage reads the cgroup's counters, and falls back on what the reaped reported.
// The files are read directly: containerd would give 0 for one that is missing.
func (m *meter) usage() report.Usage {
	cpu := m.counters("cpu.stat")
	usage := report.Usage{
		CPUUser:      cmp.Or(microseconds(cpu, "user_usec"), &report.Duration{Duration: time.Duration(m.user.Load())}),
		CPUSystem:    cmp.Or(microseconds(cpu, "system_usec"), &report.Duration{Duration: time.Duration(m.system.Load())}),
		CPUThrottled: cmp.Or(microseconds(cpu, "throttled_usec"), microseconds(m.v1.throttled(), "throttled_usec")),
		MemoryPeak:   counter(m.counters("memory.peak"), ""),
		PIDsPeak:     counter(m.counters("pids.peak"), ""),
		OOMKills:     counter(m.counters("memory.events"), "oom_kill"),
	}
	if m.family.group != "" {
		usage.PIDsLimitHits, usage.Pressure = refusedForks(cmp.Or(m.v1.pids, m.family.group)), pressure(m.family.group)
	}
	if largest := m.largest.Load(); largest > 0 {
		usage.MaxRSS = &largest
	}
	usage.IORead, usage.IOWrite = m.storage()
	return usage
}

// pressure is nil on a kernel that does not keep track of it.
func pressure(g cgroup.Group) *report.Pressure {
	read := func(file string) (some, full *report.Duration) {
		data, _ := procfs.ReadFile(g.File(file))
		totals := map[string]uint64{}
		for line := range strings.Lines(string(data)) {
			kind, _, _ := strings.Cut(line, " ")
			_, total, _ := strings.Cut(line, "total=")
			totals[kind], _ = strconv.ParseUint(strings.TrimSpace(total), 10, 64)
		}
		return microseconds(totals, "some"), microseconds(totals, "full")
	}
	var p report.Pressure
	if p.CPUSome, p.CPUFull = read("cpu.pressure"); p.CPUSome == nil {
		return nil
	}
	p.MemorySome, p.MemoryFull = read("memory.pressure")
	p.IOSome, p.IOFull = read("io.pressure")
	return &p
}

func counter(counters map[string]uint64, key string) *uint64 {
	if n, ok := counters[key]; ok {
		return &n
	}
	return nil
}

func microseconds(counters map[string]uint64, key string) *report.Duration {
	if n, ok := counters[key]; ok {
		return &report.Duration{Duration: time.Duration(n) * time.Microsecond}
	}
	return nil
}

// refusedForks adds up a group's subtree on kernels that count a refusal only
// where it happened. Those that count it for the whole have pids.events.local.
func refusedForks(g cgroup.Group) *uint64 {
	events, _ := g.Counters("pids.events")
	total := counter(events, "max")
	if total == nil || exists(g.File("pids.events.local")) {
		return total
	}
	children, _ := g.Children() // at worst the count is short
	for _, child := range children {
		if more := refusedForks(child); more != nil {
			*total += *more
		}
	}
	return total
}

// storage takes the larger of two counts that can each fall short: the cgroup's
// lacks writes that are still cached, and the reaped lack children that nobody waited for.
func (m *meter) storage() (read, written *uint64) {
	var table []byte
	measured := countsProcessIO()
	if m.family.group != "" {
		var err error
		table, err = procfs.ReadFile(m.family.group.File("io.stat"))
		measured = measured || err == nil
	}
	if !measured {
		return nil, nil
	}
	return new(max(uint64(m.read.Load()), busiest(table, "rbytes="))), new(max(uint64(m.written.Load()), busiest(table, "wbytes=")))
}

// countsProcessIO reports whether the kernel has CONFIG_TASK_IO_ACCOUNTING.
var countsProcessIO = sync.OnceValue(func() bool { return exists("/proc/self/io") })

// busiest returns the largest count of any device in io.stat. A sum would count
// twice what passes through a volume and then its disk.
func busiest(table []byte, key string) (most uint64) {
	for field := range strings.FieldsSeq(string(table)) {
		if text, ok := strings.CutPrefix(field, key); ok {
			n, _ := strconv.ParseUint(text, 10, 64)
			most = max(most, n)
		}
	}
	return most
}

func exists(name string) bool { return unix.Access(name, unix.F_OK) == nil }
