package wire

import (
	"os"
	"time"

	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/report"
)

// Start is the plan of a workload, and asks for it to be started.
type Start struct {
	// Config is as planning has left it: Env and Sys are the leader's, and a command in
	// a job has the job's settings. It has no Streams, ExtraFiles or Resources.
	config.Config

	Files []*os.File // by descriptor number; nil is closed
	// Relayed are the streams that the host reads, to be kept open if it dies.
	Relayed []*os.File
	// HostEnv is the environment for [config.Config.BeforeStop].
	HostEnv config.Env

	Inheritance Inheritance
	Site        Site
	Limits      Limits
	Isolation   Isolation
	Namespaces  *Namespaces // nil unless the workload is private
	Program     Program
	Naming      Naming
	Journal     Journal
	Diagnosis   Diagnosis
	Companions  []Companion
	Step        *Step // nil unless it goes to a guest

	// ListenPID asks for LISTEN_PID to be added to the environment, with the leader's PID.
	ListenPID bool
	Reuse     bool // the supervisor belongs to a pool
	Roomy     bool // no limit on threads is near
	// Delivers says that the host has work to do when the tree is empty, and that
	// the result waits for its [Delivery].
	Delivers bool
}

// KillLimit is how long killing goes on at most, once the grace is over.
const KillLimit = time.Minute

// Journal says where the report and the events go. Each may be missing.
type Journal struct {
	ReportDir, ReportName string   // a regular file, which is replaced atomically
	ReportDraft           string   // beside it; host and supervisor share the name, so that one replaces what the other left
	Report                *os.File // anything else, which is written in place
	Events                *os.File
	Progress              *os.File // says how much of the result has been written, for whoever takes over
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

	V1    V1       // its own groups of cgroup v1
	Enter []string // those, or its job's, that the leader must be moved into besides Leaf

	Mark string // what the members of a process group inherit, to be found by

	Job *os.File // the workload's Job Object, on Windows
}

// V1 names a workload's group for each controller that is on cgroup v1. Any may be empty.
type V1 struct{ Memory, CPU, PIDs string }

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

	// Description is stored for a restart, if it is not empty. Env, which is
	// the environment that the restart begins from, is only ever kept in memory.
	Description string
	Env         config.Env

	Log *Log
	// Notify is the socket on which the host reads sd_notify messages. A
	// workload may go on sending them after the host has gone.
	Notify *os.File
}

// Log has the supervisor keep the workload's output.
type Log struct {
	Limit   int64
	Sources []*os.File
	Copy    *os.File // a pipe that gets the output too, until its reader leaves
}
