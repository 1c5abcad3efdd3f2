package lease

import (
	"os"
	"syscall"
	"time"

	"github.com/contain/contain/internal/ending"
	"github.com/contain/contain/internal/idle"
	"github.com/contain/contain/internal/isolate"
	"github.com/contain/contain/internal/journal"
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
	// Resources says that the host has put limits on the workload's site.
	Resources bool
}

// Service is what a workload needs in order to stand in for a systemd service.
type Service struct {
	// ListenPID asks for LISTEN_PID to be added to the environment, with the leader's PID.
	ListenPID bool
}

// Isolation is a workload's sandbox or PID namespace.
type Isolation struct {
	Plan        *isolate.Plan   // nil for neither
	Protections *report.Sandbox // for the report, which the supervisor may have to write alone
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

	FailLeftovers bool
	Starting      bool // until the host says that it is ready

	Log *Log
	// Notify is the socket on which the host reads sd_notify messages. A
	// workload may go on sending them after the host has gone.
	Notify *os.File
}

// Log has the supervisor keep the workload's output.
type Log struct {
	Limit   int64
	Sources []*os.File
	Idle    idle.Policy
	Copy    *os.File // a pipe that gets the output too, until its reader leaves
}
