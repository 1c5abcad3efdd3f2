package ownerless

import "github.com/contain/contain/internal/state/registry"

// ProveGone can prove nothing of a workload that was not in a job.
func ProveGone(registry.Record) error { return errNoCgroup }
