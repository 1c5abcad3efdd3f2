// Package report defines what contain says about a workload: the report that
// "contain run --report" writes and Cmd.Result holds, and the events that lead
// up to it. The types read and write those formats through [encoding/json].
//
// Fields are only ever added. A nil pointer, which is null in JSON, means that
// the value could not be measured or does not apply; it never stands for zero.
package report

import (
	"cmp"
	"encoding/json"
	"math"
	"strconv"
	"time"

	"github.com/contain/contain/internal/sys/printable"
)

// Version is the version of the report and event formats.
const Version = 1

// MaxListed is the most processes that one list in a report holds. The count
// beside each list is the true one.
const MaxListed = 64

// A Report says how a workload ended.
type Report struct {
	Version int     `json:"version"`
	Backend Backend `json:"backend"` // empty if nothing was started
	Reason  Reason  `json:"reason"`

	// ExitCode and Signal say how the leader ended. At most one is set, and
	// neither if it never ran or its end was not seen.
	ExitCode *int    `json:"exit_code"`
	Signal   *string `json:"signal"` // such as "SIGTERM"

	Wall  *Duration `json:"wall_ms"` // from the launch to the last exit
	Usage Usage     `json:"usage"`

	// Leftovers were still alive when the ending began, the leader aside.
	Leftovers     []Process `json:"leftovers"`
	LeftoverCount int       `json:"leftover_count"`

	// Survivors could not be killed. If killing was given up, the count is at
	// least 1, even where none of them could be seen.
	Survivors     []Process `json:"survivors"`
	SurvivorCount int       `json:"survivor_count"`

	// Tree is the workload as it stood when a timeout ended it, parents first.
	Tree      []Process `json:"tree"`
	TreeCount int       `json:"tree_count"`

	Killed          bool `json:"killed"`           // it came to SIGKILL
	Kept            bool `json:"kept"`             // left running, as asked; Reason is empty if the leader was too
	OutputTruncated bool `json:"output_truncated"` // a stalled reader was abandoned

	Guarantees Guarantees `json:"guarantees"`
	Sandbox    *Sandbox   `json:"sandbox"`

	// Sampled and Top are nil unless the workload was sampled: for a timeline, a
	// summary or sampled limits. Top has the heaviest programs, the busiest first.
	Sampled *Sampled  `json:"sampled"`
	Top     []Program `json:"top"`

	BeforeStop *BeforeStop `json:"before_stop"` // nil unless such a command was due

	// Error is what went wrong in starting or containing the workload.
	Error *string `json:"error"`
}

// MarshalJSON writes an empty list as [], so that readers need not test for null.
func (r Report) MarshalJSON() ([]byte, error) {
	for _, list := range []*[]Process{&r.Leftovers, &r.Survivors, &r.Tree} {
		if *list == nil {
			*list = []Process{}
		}
	}
	type plain Report
	return json.Marshal(plain(r))
}

// A Backend is a mechanism that holds a workload together.
type Backend string

// The back ends.
const (
	Cgroup    Backend = "cgroup"    // a new cgroup beneath the caller's own
	Systemd   Backend = "systemd"   // a new cgroup in a delegated transient scope
	Subreaper Backend = "subreaper" // a parent that adopts every orphan
	Pgroup    Backend = "pgroup"    // a process group, and a search for those who left it
	Job       Backend = "job"       // a Windows Job Object
)

// MarshalJSON writes the empty Backend as null.
func (b Backend) MarshalJSON() ([]byte, error) {
	if b == "" {
		return []byte("null"), nil
	}
	return json.Marshal(string(b))
}

// A Reason is the first cause of a workload's ending. Later versions may add more.
type Reason string

// The reasons.
const (
	Exit           Reason = "exit"            // the leader exited
	Signal         Reason = "signal"          // the leader died of a signal that contain did not send
	Canceled       Reason = "canceled"        // a stop was requested
	Timeout        Reason = "timeout"         // the time limit passed
	Idle           Reason = "idle"            // nothing happened for the idle timeout
	CPUTime        Reason = "cpu_time"        // the CPU time limit was used up
	OOM            Reason = "oom"             // the memory limit was hit
	PIDs           Reason = "pids"            // a sampled limit on processes was passed
	NotReady       Reason = "not_ready"       // it exited, or was late, before becoming ready
	LeaseLost      Reason = "lease_lost"      // its owner went away
	SupervisorLost Reason = "supervisor_lost" // its supervisor died
	HelperLost     Reason = "helper_lost"     // its network gateway, or its watcher of refusals, died
	StartFailed    Reason = "start_failed"    // it never ran
)

// Usage is what the whole workload consumed, escapees included.
type Usage struct {
	CPUUser       *Duration `json:"cpu_user_ms"`
	CPUSystem     *Duration `json:"cpu_system_ms"`
	CPUThrottled  *Duration `json:"cpu_throttled_ms"` // time held back by the CPU limit
	MemoryPeak    *uint64   `json:"memory_peak_bytes"`
	PIDsPeak      *uint64   `json:"pids_peak"`       // processes and threads
	PIDsLimitHits *uint64   `json:"pids_limit_hits"` // forks refused by the process limit
	IORead        *uint64   `json:"io_read_bytes"`   // from storage
	IOWrite       *uint64   `json:"io_write_bytes"`  // to storage
	OOMKills      *uint64   `json:"oom_kills"`

	// MaxRSS is the peak resident size of the largest single process. It needs no cgroup.
	MaxRSS   *uint64   `json:"max_rss_bytes"`
	Pressure *Pressure `json:"pressure"`
}

// Pressure is how long a workload was held up for want of each resource: some of
// its tasks, or all of them at once.
type Pressure struct {
	CPUSome    *Duration `json:"cpu_some_ms"`
	CPUFull    *Duration `json:"cpu_full_ms"`
	MemorySome *Duration `json:"memory_some_ms"`
	MemoryFull *Duration `json:"memory_full_ms"`
	IOSome     *Duration `json:"io_some_ms"`
	IOFull     *Duration `json:"io_full_ms"`
}

// A Process is a member of a workload.
type Process struct {
	PID         int       `json:"pid"`
	Name        string    `json:"name"` // chosen by the process: untrusted text; empty if the system hides it
	Parent      int       `json:"parent,omitzero"`
	State       State     `json:"state,omitzero"` // empty if the system does not say
	CPU         *Duration `json:"cpu_ms,omitzero"`
	WaitChannel string    `json:"wait_channel,omitzero"` // where in the kernel it sleeps
	Ports       []int     `json:"ports,omitzero"`        // TCP ports on which it listens
	Escaped     bool      `json:"escaped,omitzero"`      // it left the leader's process group or its ancestry

	Memory   *uint64  `json:"memory_bytes,omitzero"` // resident, with pages that others have too
	WaitsFor *Wait    `json:"waits_for,omitzero"`    // nil if it was not looked for, or not seen
	Args     []string `json:"args,omitzero"`         // only if they were asked for: untrusted text
}

// A State is what a process is doing.
type State string

// The states.
const (
	Running         State = "running"         // on a processor, or waiting for one
	Sleeping        State = "sleeping"        // waiting for an event
	Uninterruptible State = "uninterruptible" // in a wait that no signal ends
	Stopped         State = "stopped"         // by a signal or a tracer
	Zombie          State = "zombie"          // it has exited, and has not been reaped
)

// Guarantees says what the back end could promise for this workload.
type Guarantees struct {
	// EscapeesHeld: processes that detach themselves are found and ended too.
	// Otherwise finding them was best effort.
	EscapeesHeld bool `json:"escapees_held"`
	// EndsWithHost: the containment outlives its host, and so the workload
	// is ended even if the host is killed.
	EndsWithHost bool `json:"ends_with_host"`
	// LimitsEnforced: limits were asked for, and all of them were in force.
	LimitsEnforced bool `json:"limits_enforced"`
}

// Sandbox lists a sandbox's protections by name, and what it was seen to refuse.
type Sandbox struct {
	Enforced []string `json:"enforced"`
	Waived   []string `json:"waived"`

	// Warnings are sentences about settings that did less than they seem to.
	Warnings []string `json:"warnings,omitzero"`
	// Withheld names the caller's variables that the workload did not get, if refusals were to be explained.
	Withheld []string `json:"withheld,omitzero"`
	// Unprotected lists the protected paths that were written or removed during the run, and what became of them.
	Unprotected []Unprotected `json:"unprotected,omitzero"`

	// Denied is what was refused, in the order of first attempts, up to a limit. It is nil if
	// nothing watched for refusals, and empty if none was seen.
	Denied []Denial `json:"denied"`
	// DeniedUnlisted counts the refusals that came when Denied was full.
	DeniedUnlisted int `json:"denied_unlisted,omitzero"`

	// Hosts is the traffic with each allowed host that the workload tried to reach.
	Hosts []Traffic `json:"hosts,omitzero"`
	// Published lists the ports at which the machine could reach the workload.
	Published []PublishedPort `json:"published,omitzero"`
}

// MarshalJSON writes an empty list of protections as [].
func (s Sandbox) MarshalJSON() ([]byte, error) {
	type plain Sandbox
	s.Enforced, s.Waived = append([]string{}, s.Enforced...), append([]string{}, s.Waived...)
	return json.Marshal(plain(s))
}

// A Duration is written in JSON as milliseconds, to the microsecond.
type Duration struct{ time.Duration }

// MarshalJSON implements [json.Marshaler].
func (d Duration) MarshalJSON() ([]byte, error) {
	return strconv.AppendFloat(nil, float64(d.Microseconds())/1000, 'f', -1, 64), nil
}

// UnmarshalJSON implements [json.Unmarshaler].
func (d *Duration) UnmarshalJSON(data []byte) error {
	var milliseconds float64
	if err := json.Unmarshal(data, &milliseconds); err != nil {
		return err
	}
	d.Duration = time.Duration(math.Round(milliseconds*1000)) * time.Microsecond
	return nil
}

// String describes the process in a form that is safe to print, such as
// "node (pid 4242, port 3000)", or with its Args "node (pid 4242: node app.js)".
func (p Process) String() string {
	text := cmp.Or(printable.Escape(p.Name), "a process with no visible name") + " (pid " + strconv.Itoa(p.PID)
	switch {
	case len(p.Ports) == 1:
		text += ", port " + strconv.Itoa(p.Ports[0])
	case len(p.Ports) > 1:
		text += ", ports " + printable.List(p.Ports, len(p.Ports))
	}
	if len(p.Args) > 0 {
		const room = 120 // characters
		text += ": " + printable.Shorten(printable.Command(p.Args), room)
	}
	return text + ")"
}
