package lease

import "time"

// Limits is the supervisor's part in limiting a workload.
type Limits struct {
	CPUTime time.Duration
}
