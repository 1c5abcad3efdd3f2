package wire

import (
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/contain/contain/report"
)

// Start describes a workload, and asks for it to be started.
type Start struct {
	Path  string
	Args  []string
	Env   []string
	Dir   string
	Files []*os.File // by descriptor number; nil is closed
	Sys   *syscall.SysProcAttr

	// Relayed are the streams that the host reads, to be kept open if it dies.
	Relayed []*os.File

	Inheritance Inheritance
	Site        Site
	Limits      Limits
	Service     Service
	Isolation   Isolation
	Program     Program
	Naming      Naming
	Diagnosis   Diagnosis
	Companions  []Companion

	Policy    Policy
	Timeout   time.Duration
	Idle      Idle
	Ready     *Readiness // nil if it is ready at once
	LeasePID  int
	LeaseFile *os.File
	Journal   Journal

	// Empty and Adopt stand in for a command: there is no leader, or it is that running process.
	Empty bool
	Adopt int
	Step  *Step // nil unless the supervisor is inside a job

	Reuse bool // the supervisor belongs to a pool

	// Roomy says that no limit on threads is near.
	Roomy bool
	// Records has the supervisor write the result. A host of the first release
	// leaves it unset, writes the report itself, and then sends Acknowledge.
	Records bool
	// Delivers says that the host has work to do when the tree is empty, and that
	// the result waits for its [Delivery].
	Delivers bool
}

// Setenv sets a variable in the workload's environment.
func (s *Start) Setenv(name, value string) {
	s.Unsetenv(name)
	s.Env = append(s.Env, name+"="+value)
}

// Unsetenv removes one.
func (s *Start) Unsetenv(name string) {
	s.Env = slices.DeleteFunc(s.Env, func(entry string) bool {
		key, _, _ := strings.Cut(entry, "=")
		return key == name || (runtime.GOOS == "windows" && strings.EqualFold(key, name))
	})
}

// A Policy says how a workload is ended.
type Policy struct {
	Linger      time.Duration
	Grace       time.Duration // 0 kills at once
	StopSignal  syscall.Signal
	LeaderFirst bool // the others are signalled once the leader has gone
	SpareLeader bool // an adopted leader is not signalled, and is killed when the grace ends
	Leftovers   Leftovers
	BeforeStop  time.Duration // for [Diagnosis.BeforeStop]; 0 if there is none
}

// DefaultBeforeStop is [Policy.BeforeStop] if the caller does not say.
const DefaultBeforeStop = 30 * time.Second

// KillLimit is how long killing goes on at most, once the grace is over.
const KillLimit = time.Minute

// Leftovers says what becomes of the other processes when the leader exits by itself.
type Leftovers int

// The policies. Whether leftovers count as a failure is for the result's reader.
const (
	Kill Leftovers = iota
	Wait
	Keep
)

// Idle says what counts as activity, and how long it may be missing.
type Idle struct {
	Timeout         time.Duration // 0 is never
	Output, CPU, IO bool
}

// Readiness has a workload count as starting until the host sends Ready.
type Readiness struct {
	Timeout time.Duration // 0 is never
}

// Journal says where the report and the events go. Each may be missing.
type Journal struct {
	ReportDir, ReportName string   // a regular file, which is replaced atomically
	ReportDraft           string   // beside it; host and supervisor share the name, so that one replaces what the other left
	Report                *os.File // anything else, which is written in place
	Events                *os.File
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
	// HoldTerminal says that the terminal which Sys names is the workload's own, and
	// that its session is to be led by a process which outlasts the workload.
	HoldTerminal bool
	// ShellFallback has /bin/sh run a file that the kernel does not recognise.
	ShellFallback bool
}

// A Site is where the host has decided that a workload will live.
type Site struct {
	Backend report.Backend

	Cgroup string   // the workload's, if it has one
	Leaf   string   // the cgroup beneath it in which the leader starts
	Lock   *os.File // holds the flock that marks Cgroup as owned

	Mark string // what the members of a process group inherit, to be found by

	Job *os.File // the workload's Job Object, on Windows
}

// Limits is the supervisor's part in limiting a workload.
type Limits struct {
	CPUTime time.Duration
	// Memory and Tasks are held by surveys, where the kernel cannot hold them. 0 is no limit.
	Memory, Tasks uint64
	// Resources says that the host has put limits on the workload's site.
	Resources bool
}

// Metered reports whether the supervisor must read the workload's counters to hold it to l.
func (l Limits) Metered() bool { return l.CPUTime > 0 }

// TimedOut reports whether reason is a time limit of any kind.
func TimedOut(reason report.Reason) bool {
	return reason == report.Timeout || reason == report.Idle || reason == report.CPUTime || reason == report.NotReady
}

// Service is what a workload needs in order to stand in for a systemd service.
type Service struct {
	// ListenPID asks for LISTEN_PID to be added to the environment, with the leader's PID.
	ListenPID bool
}

// Isolation is a workload's sandbox or PID namespace.
type Isolation struct {
	Plan        *Plan           // nil for neither
	Protections *report.Sandbox // for the report, which the supervisor may have to write alone
	Watch       *Watch          // nil if there is nothing to look at after the run
}

// Program pins the file that is executed. It is zero if the path is to be trusted.
type Program struct {
	// File is the program, which the host has read and found good.
	File *os.File
	// Link is a path, in a directory that only the host's user can change, for a
	// symbolic link to File. The kernel names a process after its last element.
	Link string
}

// Naming is how a workload is found by others than its host.
type Naming struct {
	StateDir string
	Name, ID string // of its entry in the registry; empty if it is to have none
	IfKept   bool   // it is registered only if its leftovers are kept

	// Recipe is the host's own account of the workload, which the supervisor keeps in memory for a restart.
	Recipe string

	FailLeftovers bool
	Starting      bool // from a host of the first release, in place of [Start.Ready]

	Log *Log
	// Notify is the socket on which the host reads sd_notify messages. A
	// workload may go on sending them after the host has gone.
	Notify *os.File
}

// Log has the supervisor keep the workload's output.
type Log struct {
	Limit   int64
	Sources []*os.File
	Idle    Idle     // from a host of the first release, in place of [Start.Idle]
	Copy    *os.File // a pipe that gets the output too, until its reader leaves
}
