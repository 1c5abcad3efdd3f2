package wire

import (
	"os"
)

// An Order tells a helper which program to run, and how. Both ends are one
// executable, so its fields are free to change.
type Order struct {
	Path      string // empty for a trial
	Argv, Env []string
	Streams   [3]*os.File // nil is closed
	Named     int         // how many of the program's descriptors were asked for

	Credential               *Credential
	Setsid, Setpgid, Setctty bool
	Ctty                     int

	Plan          Plan
	UserNamespace bool

	// Lease asks the init of a plan that Spawns for a supervisor, run from Program unless that is nil.
	Lease, Program *os.File
	Child          *Child
}

// A Reply is a message from a helper. At most one field is set; none says that all is well.
type Reply struct {
	Failed    *Failure
	Executing bool  // the helper is about to become the program
	Forked    int   // the program's PID, as the helper sees it
	Changed   *Exit // the program's wait status
}
