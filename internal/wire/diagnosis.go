package wire

// Diagnosis is what the supervisor is to find out about a workload, beyond the usual.
type Diagnosis struct {
	ShowArgs bool
}
