package contain

import (
	"errors"
	"fmt"
	"slices"

	"github.com/contain/contain/internal/host/resources"
	"github.com/contain/contain/report"
)

// ErrTooManyProcesses is the reason for which a workload fails when it passes a
// limit on processes that is held by [Cmd.SampledLimits].
var ErrTooManyProcesses = errors.New("had too many processes and threads")

// withLargest adds to the error for a memory limit what sampling saw.
func withLargest(err error, s *report.Sampled) error {
	if s == nil || s.Largest == nil {
		return err
	}
	if slices.Contains(s.Limits, "memory") {
		err = fmt.Errorf("%w (sampled at %s)", err, resources.FormatSize(*s.MemoryPeak))
	}
	return fmt.Errorf("%w; the largest process was %v, with %s", err, s.Largest, resources.FormatSize(*s.Largest.Memory))
}

func (c *Cmd) tooManyProcesses() error {
	if r := c.Resources; r != nil && r.Pids != nil && r.Pids.Limit != nil {
		return fmt.Errorf("%w for its sampled limit of %d", ErrTooManyProcesses, *r.Pids.Limit)
	}
	return ErrTooManyProcesses
}
