package contain

import (
	"fmt"

	"github.com/contain/contain/internal/placement"
	"github.com/contain/contain/windows"
)

func (r *run) planSystemLimits() error {
	limits, err := placement.JobLimits(r.cmd.Resources)
	if err != nil {
		return fmt.Errorf("resources: %w", err)
	}
	if limits != (windows.Limits{}) {
		r.placement.Resources, r.start.Limits.Resources = r.cmd.Resources, true
	}
	if r.cmd.CPUTime == 0 && !r.idle.CPU && !r.idle.IO {
		return nil
	}
	// On a system whose jobs keep no accounts, these would never fire, or always.
	probe, err := windows.NewJob()
	if err != nil {
		return err
	}
	defer probe.Close()
	if _, err := probe.Usage(); err != nil {
		return fmt.Errorf("watch CPU time or I/O: %w", err)
	}
	return nil
}
