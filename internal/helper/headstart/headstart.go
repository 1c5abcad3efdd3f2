// Package headstart starts a supervisor's process on Unix. The contain command
// has it do so before it knows what to ask, so that the two Go runtimes come up
// side by side; it must therefore import nothing that is initialised after package os.
package headstart

// Role is the argv[0] by which an executable knows that it is a supervisor.
const Role = "contain-supervisor"

// OneProcessor belongs in a supervisor's environment: each idle processor would
// cost it a thread to start, and to wake.
const OneProcessor = "GOMAXPROCS=1"

// A Supervisor is one that has been started, and the host's ends of its streams.
type Supervisor struct{ PID, Lease, Diagnostics int }

var pending *Supervisor

// Pending reports whether a supervisor is waiting to be taken. If so, it is this
// process's only child.
func Pending() bool { return pending != nil }

// Take returns the waiting supervisor, once, or else nil.
func Take() *Supervisor {
	s := pending
	if s != nil { // in any other program, many goroutines may be here at once
		pending = nil
	}
	return s
}
