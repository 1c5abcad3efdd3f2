package lease

import (
	"os"
	"syscall"
	"time"

	"github.com/contain/contain/internal/ending"
	"github.com/contain/contain/internal/idle"
	"github.com/contain/contain/internal/journal"
	"github.com/contain/contain/report"
)

// A Request is a message from the host. Exactly one field is set.
type Request struct {
	Claim *Claim
	Start *Start
	Stop  *Stop

	// These three get an [Answer].
	Signal  *syscall.Signal // for the leader
	Inspect *Inspect
	Release *Release

	// Acknowledge says that the host has recorded the outcome.
	Acknowledge bool
}

// A Claim names something that the host is about to create. The supervisor
// removes it afterwards, so there is no moment at which the host's death leaks it.
type Claim struct {
	Cgroup  string
	TempDir string
	Link    string // to TempDir
}

// Start describes a workload, and asks for it to be started.
type Start struct {
	Path  string
	Args  []string
	Env   []string
	Dir   string
	Files []*os.File // by descriptor number; nil is closed
	Sys   *syscall.SysProcAttr

	Inheritance Inheritance
	Site        Site
	Limits      Limits
	Service     Service
	Isolation   Isolation
	Program     Program
	Naming      Naming

	Policy    ending.Policy
	Timeout   time.Duration
	LeasePID  int
	LeaseFile *os.File
	Journal   journal.Destinations

	Reuse bool // the supervisor belongs to a pool
}

// Inheritance is how the leader relates to the host, whose child it seems to be.
type Inheritance struct {
	// WorkDir is the host's directory, for a supervisor that was started in another.
	WorkDir *os.File
	// Terminal is the host's, for [syscall.SysProcAttr]'s Foreground.
	Terminal *os.File
	// Token is the handle in [syscall.SysProcAttr]'s Token, on Windows.
	Token *os.File
	// NoDescriptors withholds the descriptors that the host leaves open across exec.
	NoDescriptors bool
	// Withheld lists some of them, to withhold only those.
	Withheld []int
	// SharedGroup says that the leader is in the host's process group.
	SharedGroup bool
	// LeaveSession is set if that group is orphaned, which it would cease to be
	// if the leader's parent stayed in the session.
	LeaveSession bool
	// Mirror says that the host stops when the leader does, and must be continued.
	Mirror bool
	// ShellFallback has /bin/sh run a file that the kernel does not recognise.
	ShellFallback bool
}

// Stop asks for the ending.
type Stop struct {
	Reason report.Reason
	Manner Manner
	Signal syscall.Signal // in place of the policy's, for a graceful [report.Canceled]
}

// Manner is how far a [Stop] goes.
type Manner int

// The manners.
const (
	Graceful Manner = iota
	Forced          // no grace
	Noted           // only record the cause: the host has its own way of stopping the leader
)

// Inspect asks about a running workload. Its [Answer] always has the Activity.
type Inspect struct {
	Members bool
}

// Release asks the supervisor to carry on alone.
type Release struct {
	Outputs []Output
	Idle    idle.Policy
}

// An Output is a relay for the supervisor to take over.
type Output struct {
	Source      *os.File
	Destination *os.File // nil discards
}
