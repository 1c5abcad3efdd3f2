package wire

import "os"

// A keeper stands in for a host that has left. Its connection carries requests and notices too:
//
//	Spawn → Spawned     from the host, if the keeper is to be the supervisor's parent
//	Handover → Answer    from the supervisor, to which the host has passed its end in a [Release]
//	Acknowledge         from the supervisor, once it has written the result

// Spawn asks a keeper to start the supervisor.
type Spawn struct {
	Adopt bool // the keeper is to inherit the workload if the supervisor dies
}

// Spawned is the supervisor that a keeper has started.
type Spawned struct {
	Supervisor Started
	Keeper     int // its own PID
	Lease      *os.File
}

// A Keeper is the process that takes the host's place at a release.
type Keeper struct {
	PID  int
	Conn *os.File
}

// Handover is all that it takes to end a workload, and to record that, without its supervisor.
type Handover struct {
	Site       Site
	Leader     Started
	Supervisor Started
	Isolation  Isolation
	Claims     []Claim

	// These are zero if the result has been written, as it has for leftovers that are kept.
	Journal   Journal
	Diagnosis Diagnosis

	// The lock and the socket of the workload's entry keep it live until its end is recorded.
	// They are nil if it has no entry.
	Naming           Naming
	NameLock, Socket *os.File
}
