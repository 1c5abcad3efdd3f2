package main

import (
	"cmp"
	"fmt"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/host/resources"
)

// limitFlags are the limits that have flags of their own. Zero is not given.
type limitFlags struct{ memory, cpuQuota, pids int64 }

func (w *workload) defineLimits() {
	var given limitFlags
	var file string
	define(w.flags, &given.memory, resources.ParseSize, "memory", "limit memory to `SIZE`, such as 512M or 1.5G, with no swap")
	define(w.flags, &given.cpuQuota, resources.ParseCPUs, "cpus", "limit speed to that of `N` processors, such as 0.5")
	define(w.flags, &given.pids, resources.ParsePIDs, "pids", "limit processes and threads to `N` at a time")
	define(w.flags, &w.cmd.CPUTime, parseTimeLimit, "cpu-time", "end the command once its processes have used `DURATION` of CPU")
	define(w.flags, &file, parsePath, "resources", "read limits from `FILE`, an OCI LinuxResources object or config.json")
	w.checks = append(w.checks, func() (err error) {
		if file != "" {
			if w.cmd.Resources, err = resources.ReadFile(file); err != nil {
				return fmt.Errorf("--resources: %w", err)
			}
		}
		if given != (limitFlags{}) {
			w.cmd.Resources = cmp.Or(w.cmd.Resources, &specs.LinuxResources{})
			given.override(w.cmd.Resources)
		}
		return nil
	})
	w.afterwards = append(w.afterwards, w.mentionRefusedForks)
}

// override replaces every way in which r could say otherwise.
func (f limitFlags) override(r *specs.LinuxResources) {
	if f.memory != 0 {
		r.Memory = cmp.Or(r.Memory, &specs.LinuxMemory{})
		r.Memory.Limit, r.Memory.Swap = &f.memory, nil
		delete(r.Unified, "memory.max")
		delete(r.Unified, "memory.swap.max")
	}
	if f.cpuQuota != 0 {
		r.CPU = cmp.Or(r.CPU, &specs.LinuxCPU{})
		r.CPU.Quota, r.CPU.Period = &f.cpuQuota, new(uint64(resources.CPUPeriod))
		delete(r.Unified, "cpu.max")
	}
	if f.pids != 0 {
		r.Pids = &specs.LinuxPids{Limit: &f.pids}
		delete(r.Unified, "pids.max")
	}
}

// mentionRefusedForks explains a limit that ends nothing, and so has no other line.
func (w *workload) mentionRefusedForks(result *contain.Result) {
	hits, limits := result.Usage.PIDsLimitHits, w.cmd.Resources
	if w.quiet || hits == nil || *hits == 0 {
		return
	}
	limit := "a limit on processes and threads"
	// An enclosing limit can be the one that refused.
	if peak := result.Usage.PIDsPeak; limits != nil && limits.Pids != nil && limits.Pids.Limit != nil && *limits.Pids.Limit > 0 &&
		(peak == nil || *peak >= uint64(*limits.Pids.Limit)) {
		limit = fmt.Sprintf("its limit of %d processes and threads", *limits.Pids.Limit)
	}
	complain(fmt.Sprintf("the command hit %s; forks refused: %d", limit, *hits))
}
