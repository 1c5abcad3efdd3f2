package contain

import (
	"errors"
	"fmt"

	"github.com/contain/contain/internal/resources"
	"github.com/contain/contain/report"
)

func (r *run) planLimits() error {
	c := r.cmd
	if c.CPUTime < 0 {
		return errors.New("CPUTime is negative")
	}
	r.start.Limits.CPUTime = c.CPUTime
	r.placement.Metered, r.placement.Pooled = c.CPUTime > 0, c.Pool != nil
	return r.planSystemLimits()
}

// limitError names the limit that ended the workload, worded to follow the program's name.
func (r *run) limitError() error {
	if r.result.Reason == report.CPUTime {
		return fmt.Errorf("%w of %v", ErrCPUTime, r.cmd.CPUTime)
	}
	switch limits := r.cmd.Resources; {
	case limits != nil && limits.Unified["memory.max"] != "":
		return fmt.Errorf("%w at its limit of memory.max=%s", ErrOOM, limits.Unified["memory.max"])
	case limits != nil && limits.Memory != nil && limits.Memory.Limit != nil && *limits.Memory.Limit > 0:
		return fmt.Errorf("%w at its limit of %s", ErrOOM, resources.FormatSize(uint64(*limits.Memory.Limit)))
	default:
		return ErrOOM
	}
}
