package lease

// Service is what a workload needs in order to stand in for a systemd service.
type Service struct {
	// ListenPID asks for LISTEN_PID to be added to the environment, with the leader's PID.
	ListenPID bool
}
