// Package release holds today's code to what the last release promised. Its tests
// build that release from git history; "make test-release" runs them.
//
// The package itself is what those tests and releasehost say to each other. It is
// compiled against both versions, as releasehost is.
package release

import (
	"encoding/json"
	"syscall"
)

// An Op is what a host is told to do.
type Op string

// The operations. All but Start act on the command that was started last.
const (
	Start   Op = "start"
	Wait    Op = "wait"
	Stop    Op = "stop"
	Kill    Op = "kill"
	Signal  Op = "signal"
	Cancel  Op = "cancel"
	Release Op = "release"
)

// Fields are those of a contain.Cmd, by name.
type Fields map[string]any

// An Order is one line of a host's standard input.
type Order struct {
	Op     Op
	Signal syscall.Signal

	// The rest is for Start.
	Argv   []string
	Fields Fields

	// These stand for the fields that JSON cannot carry.
	Stdin        string
	StdoutPath   string // in place of a buffer
	StdoutFails  bool
	ExtraPath    string // opened for writing, as descriptor 3
	LeasePath    string // opened for reading, as LeaseFile
	StopSignal   syscall.Signal
	CancelSignal syscall.Signal // what Cancel sends to the leader
	Pooled       bool
}

// A Reply is one line of a host's standard output.
type Reply struct {
	Error string
	Is    []string // the names of the well-known errors that it matches

	PID            int
	State          string // of the leader, as ProcessState words it
	MaxRSS         int64
	Stdout, Stderr string
	Result         json.RawMessage `json:",omitempty"`
}
