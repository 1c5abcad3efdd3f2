// Package config is the one description of a workload. Flags, a policy and a restart
// each fill in a Cmd, which becomes a [Config]; [Config.Validate] judges it; the host
// plans from it; and the supervisor gets it as it was planned.
//
// The supervisor imports this package, so it must not import path/filepath, regexp or net.
package config

import (
	"io"
	"os"
	"syscall"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/contain/contain/report"
)

// A Config describes a workload. The API's Cmd documents each setting. Here defaults
// are filled in, zero is none, and paths are absolute, except as noted. Strings may hold any bytes.
//
// The names of the fields are a stored format: see [Config.Describe].
type Config struct {
	Path string // a relative one starts from Dir
	Args []string
	Dir  string // empty is the host's; in a job, a relative one starts from the job's
	From string // the host's directory, if it may be needed later
	Sys  *syscall.SysProcAttr
	User string // that Sys.Credential was made from

	Variables Variables // how Env came about

	Empty bool
	Adopt int
	Job   *Job // nil unless it is a command in one

	Name     string
	Detach   bool
	LogLimit int64
	Ready    *Readiness
	Service  *Service `json:",omitzero"`

	Timeout    time.Duration
	Idle       Idle
	CPUTime    time.Duration
	LeasePID   int
	Ending     Ending
	BeforeStop string

	Backend       report.Backend
	CgroupParent  string
	Resources     *specs.LinuxResources
	SampledLimits bool
	Sandbox       *Sandbox
	Private       *Private `json:",omitzero"`
	PIDNamespace  bool

	PTY, KeepInputOpen bool
	TempDirEnv         []string
	TempDirLink        string
	SHA256             []byte
	Supervisor         string

	ReportPath, EventsPath    string
	TimelinePath, SummaryPath string
	ShowArgs                  bool

	// The rest belongs to one start, and is never stored.
	Env        Env        `json:"-"`
	Streams    Streams    `json:"-"`
	ExtraFiles []*os.File `json:"-"`
	LeaseFile  *os.File   `json:"-"`
	Wrapper    bool       `json:"-"`
	Pooled     bool       `json:"-"`
	Restart    bool       `json:"-"` // it takes the place of the workload that has its name
}

// Commandless reports whether the workload has no command of its own.
func (c *Config) Commandless() bool { return c.Empty || c.Adopt != 0 }

// OutlivesHost reports whether the workload, or what it leaves, is meant to be released.
func (c *Config) OutlivesHost() bool { return c.Detach || c.Ending.Leftovers == Keep }

// Isolated reports whether the workload has a sandbox or a PID namespace.
func (c *Config) Isolated() bool { return c.Sandbox != nil || c.PIDNamespace }

// Streams are the caller's.
type Streams struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	WaitDelay      time.Duration
}

func (s Streams) any() bool { return s.Stdin != nil || s.Stdout != nil || s.Stderr != nil }

// Variables are changes to an environment.
type Variables struct {
	Clear    bool
	Unset    []string // patterns
	Files    []string `json:",omitzero"` // which the caller reads; [Variables.Apply] does not
	Verbatim bool     `json:",omitzero"`
	Set      []string // NAME=VALUE, or a bare NAME for the caller's value
}

// A Job names the workload inside which a command is to run.
type Job struct {
	Name string
	// These say which of the job's settings the command takes, for want of its own.
	Env, Grace, StopSignal bool
}

// Defaults.
const (
	DefaultGrace      = 5 * time.Second
	DefaultLinger     = 250 * time.Millisecond
	DefaultBeforeStop = 30 * time.Second
)

// An Ending says how a workload is ended.
type Ending struct {
	Linger     time.Duration
	Grace      time.Duration
	StopSignal syscall.Signal
	StopTarget StopTarget
	Leftovers  Leftovers
	BeforeStop time.Duration // for [Config.BeforeStop]
	CI         bool          `json:",omitzero"` // it is a runner's job, or a step of one
	WrapUp     time.Duration `json:",omitzero"` // for which the leader outlasts a limit
}

// A StopTarget says who gets the stop signal first.
type StopTarget int

// The targets.
const (
	StopAll    StopTarget = iota
	StopLeader            // the others are signalled once the leader has gone
	StopOthers            // an adopted leader is not signalled, and is killed when the grace ends
)

// Leftovers says what becomes of the other processes when the leader exits by itself.
type Leftovers int

// The policies.
const (
	Kill Leftovers = iota
	Fail
	Wait
	Keep
)

// Stay reports whether leftovers outlive the leader.
func (l Leftovers) Stay() bool { return l == Wait || l == Keep }

// Idle says what counts as activity, and how long it may be missing.
type Idle struct {
	Timeout time.Duration
	On      Activity
}

// Activity is a set of signs that a workload is not idle.
type Activity uint

// The signs.
const (
	Output Activity = 1 << iota
	CPU
	IO
)

// Counts reports whether any of signs counts as activity.
func (i Idle) Counts(signs Activity) bool { return i.On&signs != 0 }

// Readiness is the conditions under which a workload is ready for use.
type Readiness struct {
	Ports   []int
	HTTP    string
	Log     string // a regular expression
	Notify  bool
	Command string
	Timeout time.Duration
}

// A Sandbox confines a workload. The API's Sandbox converts to it, so a
// setting that is added to one and not to the other does not compile.
type Sandbox struct {
	Read, Write []string
	HostNetwork bool
	AllowHosts  []string
	Publish     []report.PublishedPort
	Secrets     []string // names and hosts, and never a value
	AllowHTTP   []string
	AllowPush   []string
	SSHAgent    bool
	ListenUnix  bool
	Waive       []string

	Profile, Workspace string
	DenyWrite, Hide    []string // patterns
	TmpSize            int64
	Overlay            string
	Explain            bool
}

// HasGateway reports whether the sandbox's network has any way in or out.
func (s *Sandbox) HasGateway() bool {
	return len(s.AllowHosts) > 0 || len(s.Publish) > 0 || s.Intercepts()
}

// Intercepts reports whether the sandbox's gateway reads requests, or passes on an SSH agent.
func (s *Sandbox) Intercepts() bool {
	return len(s.Secrets) > 0 || len(s.AllowHTTP) > 0 || len(s.AllowPush) > 0 || s.SSHAgent
}

// Private is a workload's own localhost and temporary files. The API's Private converts to it.
type Private struct {
	Publish []report.PublishedPort
	AnyPort bool
	Share   []string
}

// Spelling gives the flag for a field of Cmd. It is nil except in contain's own programs.
var Spelling func(field string) string

// Name returns the name by which the caller knows a field of Cmd, such as "Sandbox.Read", for a message.
func Name(field string) string {
	if Spelling != nil {
		return Spelling(field)
	}
	return field
}
