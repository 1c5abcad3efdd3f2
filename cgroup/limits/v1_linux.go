package limits

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/contain/contain/cgroup"
)

// CutV1 takes out of r what [ApplyV1] can write for a controller: "memory", "cpu" or "pids".
// It reports whether that is anything. It does not change r, which [New] must have accepted.
func CutV1(r *specs.LinuxResources, controller string) (rest *specs.LinuxResources, found bool) {
	if r == nil {
		return nil, false
	}
	switch rest = new(*r); {
	case controller == "memory" && r.Memory != nil:
		rest.Memory, found = nil, r.Memory.Limit != nil || r.Memory.Reservation != nil
	case controller == "pids" && r.Pids != nil:
		rest.Pids, found = nil, r.Pids.Limit != nil
	case controller == "cpu" && r.CPU != nil:
		rest.CPU = new(*r.CPU)
		rest.CPU.Quota, rest.CPU.Period, rest.CPU.Shares = nil, nil, nil
		found = value(r.CPU.Quota) != 0 || value(r.CPU.Period) != 0 || value(r.CPU.Shares) != 0
	}
	return rest, found
}

// ApplyV1 writes a controller's part of r to g, a new group in that controller's hierarchy of version 1.
// The limits mean what they do on cgroup v2.
func ApplyV1(g cgroup.Group, controller string, r *specs.LinuxResources) (err error) {
	if !g.IsV1() {
		return fmt.Errorf("%s is not on a cgroup v1 file system", g)
	}
	// These are the files that containerd's cgroup1 writes, as a test proves. It would bring protobuf and D-Bus with it.
	var settings []setting
	switch {
	case controller == "memory" && r.Memory != nil:
		if settings, err = memoryV1(g, r.Memory); err != nil {
			return err
		}
	case controller == "cpu" && r.CPU != nil:
		settings = cpuV1(g, r.CPU)
	case controller == "pids" && r.Pids != nil && r.Pids.Limit != nil && *r.Pids.Limit != unlimited:
		settings = []setting{{file: "pids.max", value: strconv.FormatInt(*r.Pids.Limit, 10)}}
	}
	for _, s := range settings {
		if err := s.apply(g); err != nil {
			return explain(err, strconv.Quote(s.value))
		}
	}
	return nil
}

// appendNumber leaves out a zero, which asks for nothing.
func appendNumber[T int64 | uint64](settings []setting, file string, n T) []setting {
	if n == 0 {
		return settings
	}
	return append(settings, setting{file: file, value: fmt.Sprint(n)})
}

func memoryV1(g cgroup.Group, m *specs.LinuxMemory) ([]setting, error) {
	const withSwap = "memory.memsw.limit_in_bytes"
	// A group inherits both, and would then not count those beneath it, or would hang at its limit.
	settings := []setting{{file: "memory.use_hierarchy", value: "1", optional: true}, {file: "memory.oom_control", value: "0"}}
	settings = appendNumber(settings, "memory.limit_in_bytes", value(m.Limit))
	settings = appendNumber(settings, "memory.soft_limit_in_bytes", value(m.Reservation))
	total := cmp.Or(value(m.Swap), value(m.Limit))
	switch _, err := os.Stat(g.File(withSwap)); {
	case total <= 0:
	case !errors.Is(err, fs.ErrNotExist):
		settings = appendNumber(settings, withSwap, total)
	case hasSwap():
		return nil, errSwapUncounted
	}
	return settings, nil
}

// cpuV1 leaves out a quota that one above is stricter than, which the kernel would refuse.
func cpuV1(g cgroup.Group, c *specs.LinuxCPU) []setting {
	const defaultPeriod = 100_000
	quota := value(c.Quota)
	speed := float64(quota) / float64(cmp.Or(value(c.Period), defaultPeriod))
	for above := g.Parent(); above.IsV1() && above != "/"; above = above.Parent() {
		theirs, _ := above.Counters("cpu.cfs_quota_us") // -1 is read as nothing
		period, _ := above.Counters("cpu.cfs_period_us")
		if theirs[""] > 0 && float64(theirs[""])/float64(period[""]) < speed {
			quota = 0
		}
	}
	settings := appendNumber(nil, "cpu.shares", value(c.Shares))
	settings = appendNumber(settings, "cpu.cfs_period_us", value(c.Period))
	return appendNumber(settings, "cpu.cfs_quota_us", quota)
}
