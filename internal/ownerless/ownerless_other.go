//go:build !linux

package ownerless

import (
	"context"

	"github.com/contain/contain/internal/registry"
	"github.com/contain/contain/report"
)

// End has no way to find what is left of a lost workload.
func End(_ context.Context, record registry.Record) error {
	if record.Backend == report.Job { // which died with its supervisor
		return nil
	}
	return errNoCgroup
}

// Sweep has nothing to find where there are no cgroups.
func Sweep(context.Context, string, bool) ([]Cgroup, error) { return nil, nil }
