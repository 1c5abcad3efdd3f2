//go:build !linux

package ownerless

import (
	"context"

	"github.com/contain/contain/internal/registry"
	"github.com/contain/contain/report"
)

// End kills what can still be found of a lost workload.
func End(_ context.Context, record registry.Record) error {
	if record.Backend == report.Job { // which died with its supervisor
		return nil
	}
	endProcessGroup(record)
	return errNoCgroup
}

// Sweep has nothing to find where there are no cgroups.
func Sweep(context.Context, string, bool) ([]Cgroup, error) { return nil, nil }
