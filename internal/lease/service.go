package lease

// Service is what a workload needs in order to stand in for a systemd service.
type Service struct{}
