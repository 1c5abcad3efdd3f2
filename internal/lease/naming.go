package lease

// Naming is how a workload is found by others than its host.
type Naming struct{}
