package contain

import (
	"fmt"

	"github.com/contain/contain/cgroup/limits"
)

func (r *run) planSystemLimits() error {
	set, err := limits.New(r.cmd.Resources)
	if err != nil {
		return fmt.Errorf("resources: %w", err)
	}
	if !set.Empty() {
		r.placement.Resources, r.start.Limits.Resources = r.cmd.Resources, true
	}
	return nil
}
