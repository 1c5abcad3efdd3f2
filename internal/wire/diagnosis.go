package wire

// Diagnosis is what the supervisor is to find out about a workload, beyond the usual.
type Diagnosis struct {
	ShowArgs bool

	// These use only the fields for a report.
	Timeline, Summary Journal
	TimelineIsPage    bool
	Title             string // what they call the workload
}

// Recorded reports whether the workload's course is to be written down.
func (d Diagnosis) Recorded() bool { return d.Timeline != Journal{} || d.Summary != Journal{} }

// Sampled reports whether any limit is held by surveys of the workload's processes.
func (l Limits) Sampled() bool { return l.Memory > 0 || l.Tasks > 0 }
