package report

// Sampled is what was seen by looking at a workload from time to time. A peak
// between two looks is missed, and so is a process that lives only between them.
//
// Its memory is what the kernel cannot drop and read again: anonymous, shared and
// swapped pages, each counted once however many processes have it.
type Sampled struct {
	Samples       int     `json:"samples"`
	MemoryPeak    *uint64 `json:"memory_peak_bytes"`
	ProcessesPeak *int    `json:"processes_peak"`
	// Largest had the most memory at the peak. Its Memory is its share of that.
	Largest *Process `json:"largest"`
	// Limits names those that were held by sampling, and not by the kernel: "memory" and "pids".
	Limits []string `json:"limits"`
}

// A Program is all the processes of a workload that had one name, as far as they were sampled.
type Program struct {
	Name       string   `json:"name"` // untrusted text
	Processes  int      `json:"processes"`
	CPU        Duration `json:"cpu_ms"`
	MemoryPeak *uint64  `json:"memory_peak_bytes"` // of those that ran at one time, together
}

// BeforeStop says how the command that ran before the stop signal ended.
type BeforeStop struct {
	ExitCode *int    `json:"exit_code"`
	Signal   *string `json:"signal"`
	CutShort bool    `json:"cut_short"` // it ran out of time, or the ending could not wait
	Error    *string `json:"error"`     // why it did not run, or its end was not seen
}
