package limits

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/containerd/cgroups/v3/cgroup2"
	"github.com/opencontainers/runtime-spec/specs-go"
)

// The translation is done here because containerd's ToResources drops some
// settings and miscalculates others.

// unlimited is how the specification writes the kernel's "max".
const unlimited = -1

// The kernel's bounds.
const (
	minCPUSlice  = 1_000     // µs, of a quota or a period
	maxCPUPeriod = 1_000_000 // µs
	maxPIDs      = 1 << 22
)

func unsupported(key string) error {
	return fmt.Errorf("%s is not supported: cgroup v2 has no such setting; remove it", key)
}

// value reads an optional setting, for which zero means the same as absent.
func value[T any](p *T) (v T) {
	if p != nil {
		v = *p
	}
	return v
}

func (s *Set) memory(r *specs.LinuxResources) error {
	m := r.Memory
	switch {
	case m == nil:
		return nil
	case value(m.Kernel) > 0: //nolint:staticcheck // deprecated, and so refused
		return unsupported("memory.kernel")
	case value(m.KernelTCP) > 0:
		return unsupported("memory.kernelTCP")
	case value(m.DisableOOMKiller):
		return unsupported("memory.disableOOMKiller")
	case m.UseHierarchy != nil && !*m.UseHierarchy:
		return unsupported("memory.useHierarchy=false")
	case value(m.CheckBeforeUpdate):
		return unsupported("memory.checkBeforeUpdate")
	case m.Limit != nil && *m.Limit <= 0 && *m.Limit != unlimited:
		return fmt.Errorf("memory.limit is %d; it must be a positive number of bytes, or -1 for none", *m.Limit)
	case value(m.Reservation) < unlimited:
		return fmt.Errorf("memory.reservation is %d; it must be a number of bytes, or -1 for all", *m.Reservation)
	}
	s.managed.Memory = &cgroup2.Memory{}
	s.bytes("memory.max", m.Limit, &s.managed.Memory.Max)
	s.bytes("memory.low", m.Reservation, &s.managed.Memory.Low)
	if value(m.Limit) > 0 {
		s.managed.Memory.OOMGroup = new(true)
	}
	return s.swap(m)
}

// bytes gives a size to containerd, unless it is the -1 that it would write as it is.
func (s *Set) bytes(file string, size *int64, managed **int64) {
	if value(size) == unlimited {
		s.add(file, "max")
	} else if size != nil {
		s.need("memory")
		*managed = new(*size)
	}
}

// swap converts the specification's total of memory and swap to the kernel's swap alone.
func (s *Set) swap(m *specs.LinuxMemory) error {
	limit, total := value(m.Limit), value(m.Swap)
	switch {
	case m.Swappiness != nil && (*m.Swappiness != 0 || limit <= 0 || cmp.Or(total, limit) != limit):
		return unsupported("memory.swappiness") // 0 holds where there is no swap to use
	case total == unlimited:
		s.add("memory.swap.max", "max")
	case total != 0 && limit <= 0:
		return errors.New("memory.swap is the total of memory and swap, so it needs a memory.limit")
	case total != 0 && total < limit:
		return fmt.Errorf("memory.swap (%d) is the total of memory and swap, so it cannot be below memory.limit (%d)", total, limit)
	case limit > 0:
		s.add("memory.swap.max", strconv.FormatInt(max(total-limit, 0), 10))
	}
	return nil
}

func (s *Set) cpu(r *specs.LinuxResources) error {
	c := r.CPU
	if c == nil {
		return nil
	}
	quota, period, shares := value(c.Quota), value(c.Period), value(c.Shares)
	switch {
	case value(c.RealtimeRuntime) != 0:
		return unsupported("cpu.realtimeRuntime")
	case value(c.RealtimePeriod) != 0:
		return unsupported("cpu.realtimePeriod")
	case c.Quota != nil && quota < minCPUSlice && quota != unlimited:
		return fmt.Errorf("cpu.quota is %d; it must be at least %d microseconds, or -1 for none", quota, minCPUSlice)
	case period != 0 && (period < minCPUSlice || period > maxCPUPeriod):
		return fmt.Errorf("cpu.period is %d; it must be from %d to %d microseconds", period, minCPUSlice, maxCPUPeriod)
	case quota > 0 && value(c.Burst) > uint64(quota):
		return fmt.Errorf("cpu.burst (%d) cannot be above cpu.quota (%d)", *c.Burst, quota)
	}
	s.managed.CPU = &cgroup2.CPU{Cpus: c.Cpus, Mems: c.Mems}
	if c.Cpus != "" || c.Mems != "" {
		s.need("cpuset")
	}
	if shares != 0 {
		s.need("cpu")
		s.managed.CPU.Weight = new(cgroup2.ConvertCPUSharesToCgroupV2Value(shares))
	}
	if quota != 0 || period != 0 {
		s.need("cpu")
		s.managed.CPU.Max = cgroup2.NewCPUMax(positive(quota), positive(period))
	}
	if burst := value(c.Burst); burst != 0 {
		s.add("cpu.max.burst", strconv.FormatUint(burst, 10))
	}
	if idle := value(c.Idle); idle != 0 {
		s.add("cpu.idle", strconv.FormatInt(idle, 10))
	}
	return nil
}

func positive[T int64 | uint64](n T) *T {
	if n <= 0 {
		return nil
	}
	return &n
}

func (s *Set) pids(r *specs.LinuxResources) error {
	if r.Pids == nil || r.Pids.Limit == nil {
		return nil
	}
	switch limit := *r.Pids.Limit; {
	case limit < unlimited || limit > maxPIDs:
		return fmt.Errorf("pids.limit is %d; it must be at most %d, or -1 for none", limit, maxPIDs)
	case limit == 0: // containerd would take it for absent
		s.add("pids.max", "0")
	default:
		s.need("pids")
		s.managed.Pids = &cgroup2.Pids{Max: limit}
	}
	return nil
}

func (s *Set) blockIO(r *specs.LinuxResources) error {
	b := r.BlockIO
	if b == nil {
		return nil
	}
	if value(b.LeafWeight) != 0 {
		return unsupported("blockIO.leafWeight")
	}
	if err := s.ioWeight("blockIO.weight", "default", value(b.Weight)); err != nil {
		return err
	}
	for _, d := range b.WeightDevice {
		if value(d.LeafWeight) != 0 {
			return unsupported("blockIO.weightDevice.leafWeight")
		}
		if err := s.ioWeight("blockIO.weightDevice.weight", fmt.Sprintf("%d:%d", d.Major, d.Minor), value(d.Weight)); err != nil {
			return err
		}
	}
	s.managed.IO = &cgroup2.IO{}
	s.throttle(cgroup2.ReadBPS, b.ThrottleReadBpsDevice)
	s.throttle(cgroup2.WriteBPS, b.ThrottleWriteBpsDevice)
	s.throttle(cgroup2.ReadIOPS, b.ThrottleReadIOPSDevice)
	s.throttle(cgroup2.WriteIOPS, b.ThrottleWriteIOPSDevice)
	return nil
}

// ioWeight maps the specification's 10 to 1,000 onto the kernel's 1 to 10,000.
func (s *Set) ioWeight(key, device string, weight uint16) error {
	if weight == 0 {
		return nil
	}
	if weight < 10 || weight > 1000 {
		return fmt.Errorf("%s is %d; it must be from 10 to 1000", key, weight)
	}
	s.add("io.weight", fmt.Sprintf("%s %d", device, 1+(int(weight)-10)*9999/990))
	if device == "default" { // the BFQ scheduler keeps a weight of its own, on the old scale
		s.direct = append(s.direct, setting{file: "io.bfq.weight", value: strconv.Itoa(int(weight)), optional: true})
	}
	return nil
}

func (s *Set) throttle(kind cgroup2.IOType, devices []specs.LinuxThrottleDevice) {
	for _, d := range devices {
		s.need("io")
		// A rate of 0 lifts the limit in cgroup v1, and is an error in v2.
		rate := cmp.Or(d.Rate, math.MaxUint64)
		s.managed.IO.Max = append(s.managed.IO.Max, cgroup2.Entry{Type: kind, Major: d.Major, Minor: d.Minor, Rate: rate})
	}
}

func (s *Set) hugePages(r *specs.LinuxResources) error {
	s.managed.HugeTlb = &cgroup2.HugeTlb{}
	for _, h := range r.HugepageLimits {
		if unit := strings.TrimLeft(h.Pagesize, "0123456789"); unit == h.Pagesize || !slices.Contains([]string{"KB", "MB", "GB"}, unit) {
			return fmt.Errorf("hugepageLimits.pageSize is %q; it must be a size such as 64KB, 2MB or 1GB", h.Pagesize)
		}
		s.need("hugetlb")
		*s.managed.HugeTlb = append(*s.managed.HugeTlb, cgroup2.HugeTlbEntry{HugePageSize: h.Pagesize, Limit: h.Limit})
	}
	return nil
}

func (s *Set) rdma(r *specs.LinuxResources) error {
	count := func(n *uint32) string {
		if n == nil {
			return "max"
		}
		return strconv.FormatUint(uint64(*n), 10)
	}
	for _, device := range slices.Sorted(maps.Keys(r.Rdma)) {
		limit := r.Rdma[device]
		s.add("rdma.max", fmt.Sprintf("%s hca_handle=%s hca_object=%s", device, count(limit.HcaHandles), count(limit.HcaObjects)))
	}
	return nil
}

func refuseNetwork(r *specs.LinuxResources) error {
	if n := r.Network; n != nil && (n.ClassID != nil || len(n.Priorities) > 0) {
		return unsupported("network")
	}
	return nil
}

func (s *Set) unified(r *specs.LinuxResources) error {
	for _, key := range slices.Sorted(maps.Keys(r.Unified)) {
		controller, name, _ := strings.Cut(key, ".")
		if controller == "" || name == "" || strings.Contains(key, "/") {
			return fmt.Errorf("unified key %q is not the name of a cgroup file, such as memory.high", key)
		}
		// The other cgroup.* files move, freeze or kill processes.
		if controller == "cgroup" && name != "max.depth" && name != "max.descendants" {
			return fmt.Errorf("unified key %q is not a limit; remove it", key)
		}
		if strings.TrimSpace(r.Unified[key]) == "" {
			return fmt.Errorf("unified key %q has no value", key)
		}
		// The kernel reads one line from each write.
		for line := range strings.Lines(r.Unified[key]) {
			if line = strings.TrimSpace(line); line != "" {
				s.add(key, line)
			}
		}
	}
	return nil
}
