package report

// Unprotected is a path that a sandbox was to protect, and could not for the whole
// run. Look at it before you run anything that reads it.
type Unprotected struct {
	Path  string `json:"path"` // may be chosen by the workload: untrusted text
	Cause Lapse  `json:"cause"`
}

// A Lapse is why a path was not protected. Later versions may add more.
type Lapse string

// The lapses.
const (
	// LapseCreated: it did not exist at the start. The workload or another process made it.
	LapseCreated Lapse = "created"
	// LapseSetAside: it was created, and has been renamed to end in ".untrusted".
	LapseSetAside Lapse = "set_aside"
	// LapseReplaced: a process outside replaced or removed it, which ended its protection.
	LapseReplaced Lapse = "replaced"
	// LapseUnchecked: it is a pattern whose matches could not all be found or listed.
	LapseUnchecked Lapse = "unchecked"
)
