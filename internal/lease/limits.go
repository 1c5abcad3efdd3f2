package lease

import "time"

// Limits is the supervisor's part in limiting a workload.
type Limits struct {
	CPUTime time.Duration
	// Resources says that the host has put limits on the workload's site.
	Resources bool
}
