package wire

import (
	"os"
	"reflect"

	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/report"
)

// A Job describes a running workload to a host that wants to run a command in it.
// From then on their connection is a lease.
type Job struct {
	Dir    string
	Env    config.Env
	Ending config.Ending
	User   *Credential // nil for the supervisor's own
	// Cgroup is where the command's own is to be made. It is empty if it can have none.
	Cgroup string
	V1     V1  // the job's, which then hold the command or its own
	PID    int // of its supervisor, beneath whose groups of cgroup v1 any others are made
	// Isolated says that the job has a sandbox or a PID namespace.
	Isolated    bool
	Protections *report.Sandbox // nil without a sandbox
	Imposed     Imposed
	// Terminals is the multiplexer of the sandbox's own pseudo-terminals, as the host can open it.
	Terminals string
	Private   *PrivateJob // nil unless the job is private
	// Layer is the directory of its overlay, or "".
	Layer string
}

// A Step marks a [Start] that a job's supervisor passes to a guest, the command's parent inside the job:
//
//	Start  →  StartFailed;  or  Started, Changed*, Finished with the usage
type Step struct {
	// Search is the PATH for a command whose own environment has none.
	Search    string
	Sandboxed bool
	// Gate, if not nil, reaches end of file when the leader may be reaped. Until
	// then it can be looked for from outside its PID namespace.
	Gate *os.File
}

// Descriptors lists every file in s.
func (s *Start) Descriptors() []*os.File {
	var e encoder
	e.value(reflect.ValueOf(s))
	return e.files
}
