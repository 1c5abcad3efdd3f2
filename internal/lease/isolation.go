package lease

// Isolation is a workload's sandbox or PID namespace.
type Isolation struct{}
