package report

// A Denial is one thing that a sandbox refused.
type Denial struct {
	Kind Access `json:"kind"`
	// Target is a path, or a host with its port if that is known. The workload
	// chose it, so it is untrusted text.
	Target string `json:"target"`
	Count  int    `json:"count"` // how often it was refused
	// Remedy is the flag that would allow it, quoted for a shell, or nil if there is none.
	Remedy *string `json:"remedy"`
}

// An Access is what a workload tried to do. Later versions may add more.
type Access string

// The kinds of access.
const (
	AccessRead    Access = "read"
	AccessWrite   Access = "write"
	AccessExecute Access = "execute"
	AccessConnect Access = "connect"
	AccessRequest Access = "request" // by HTTP; the target is a method, a host and a path
)

// Traffic is what passed between a sandbox and one allowed host.
type Traffic struct {
	Host        string `json:"host"` // the name or address that was connected to
	Port        int    `json:"port"`
	Connections int    `json:"connections"`
	Sent        uint64 `json:"sent_bytes"` // by the workload
	Received    uint64 `json:"received_bytes"`
	// Failures counts the further connections that could not be made, and Error says why the last could not.
	Failures int     `json:"failures"`
	Error    *string `json:"error"`
}

// A PublishedPort leads from the machine's loopback to a server in a sandbox.
type PublishedPort struct {
	Outside int `json:"outside"` // as a setting, 0 is the same as Inside
	Inside  int `json:"inside"`
}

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
