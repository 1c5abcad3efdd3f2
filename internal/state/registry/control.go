package registry

import (
	"os"
	"time"

	"github.com/contain/contain/report"
)

// A connection carries one request and one response, each a JSON object.
const (
	maxMessage = 32 << 20
	maxRequest = 512 << 10 // room for as many hosts as a sandbox may have
	// clientPatience is how long a supervisor waits for a client to send or read.
	clientPatience = 2 * time.Second
)

// An Op is what a supervisor is asked to do.
type Op string

// The operations. Stop, Kill and Wait are answered when the workload has ended.
const (
	Ping   Op = "ping"
	Pause  Op = "pause"
	Resume Op = "resume"
	Signal Op = "signal"
	Stop   Op = "stop"
	Kill   Op = "kill"
	Wait   Op = "wait"

	Progress    Op = "progress" // Inspect, with only whether it is starting or stopping
	Inspect     Op = "inspect"
	Examine     Op = "examine"      // Inspect, with what each process waits for
	ExamineArgs Op = "examine-args" // Examine, with each process's arguments
	Interim     Op = "interim"      // Inspect, with the report as it stands

	// These are answered with the hosts that the sandbox may then reach.
	Allow  Op = "allow"
	Revoke Op = "revoke"

	Recent   Op = "recent"   // takes the [News]
	Terminal Op = "terminal" // types into its terminal, or sets the size of that
	Environ  Op = "environ"  // the environment with which to start it again
	Enter    Op = "enter"    // makes the connection a lease, over which to run a command in the workload
	Replace  Op = "replace"  // makes it the connection to a keeper, which the supervisor starts as its last act
)

// A Phase is how far a live workload has come.
type Phase string

// The phases.
const (
	Starting Phase = "starting"
	Running  Phase = "running"
	Paused   Phase = "paused"
	Stopping Phase = "stopping"
)

// A Snapshot is a live workload at one moment.
type Snapshot struct {
	Phase   Phase            `json:"phase"`
	Members []report.Process `json:"members"` // parents first
	CPU     *report.Duration `json:"cpu_ms"`
	Memory  *uint64          `json:"memory_bytes"`
	LogLost int64            `json:"log_lost_bytes,omitzero"`
	Report  *report.Report   `json:"report,omitzero"` // for [Interim]
}

// News is what has happened in a job since it was last taken.
type News struct {
	// Sandbox has only what was refused, and what could not be protected.
	Sandbox report.Sandbox `json:"sandbox"`
	// Limits are those of the job that have ended what a command left running, by the PID of that command's leader.
	Limits map[int]report.Reason `json:"limits,omitzero"`
}

// A Request is what a client asks of a supervisor.
type Request struct {
	Version int `json:"version"`
	Op      Op  `json:"op"`
	// Name is the workload that is meant. Whoever can write to the state directory can move a socket.
	Name   string `json:"name,omitzero"`
	Signal int    `json:"signal,omitzero"`
	// Hosts is for [Allow] and [Revoke].
	Hosts []string `json:"hosts,omitzero"`
	// These are for [Terminal].
	Keys    []byte `json:"keys,omitzero"`
	Rows    uint16 `json:"rows,omitzero"`
	Columns uint16 `json:"columns,omitzero"`
	// Program is the executable of the keeper, for [Replace].
	Program []byte `json:"program,omitzero"`
}

// A Successor is a request to [Replace] a workload.
type Successor struct {
	Program string
	Conn    *os.File
}

// Close ends the connection of a successor that may be nil.
func (s *Successor) Close() {
	if s != nil {
		s.Conn.Close()
	}
}

// A Response is a supervisor's answer.
type Response struct {
	Snapshot *Snapshot `json:"snapshot,omitzero"`
	Final    *Record   `json:"final,omitzero"` // the workload has ended

	News    *News    `json:"news,omitzero"`
	Environ [][]byte `json:"environ,omitzero"`
	Hosts   []string `json:"hosts,omitzero"`

	Error       string `json:"error,omitzero"`
	Unsupported bool   `json:"unsupported,omitzero"`
	// Busy says that the operation was begun, but that there is no room to wait here for its end.
	Busy bool `json:"busy,omitzero"`
}
