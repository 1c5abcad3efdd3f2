package ci

import (
	"time"

	"github.com/contain/contain/report"
)

// LedgerVersion is the version of the format of a ledger.
const LedgerVersion = 1

// A LedgerEntry is the line of JSON that [Hook.Ledger] gets for one job. Fields are only
// ever added. A nil pointer, which is null in JSON, is a value that is not known.
type LedgerEntry struct {
	Version int    `json:"version"`
	Runner  Runner `json:"runner"`
	Identity
	Name    string           `json:"name"` // no other job's; it is part of the names of the job's report and timeline
	Started time.Time        `json:"started"`
	Wall    *report.Duration `json:"wall_ms"`

	Outcome  Outcome `json:"outcome"`
	ExitCode *int    `json:"exit_code"` // of a job that passed or failed

	CPU        *report.Duration `json:"cpu_ms"`
	MemoryPeak *uint64          `json:"memory_peak_bytes"` // the kernel's figure, or else a sampled one
	PIDsPeak   *uint64          `json:"pids_peak"`

	// Leaks are the first of the processes that outlived the job's steps. LeakCount is nil
	// if the job was cut short in a way that leaves no telling them from the step.
	Leaks     []report.Process `json:"leaks"`
	LeakCount *int             `json:"leak_count"`

	// LeftBehind has the largest of the files and IPC objects that the job's user made while it ran, and
	// that remain. If Overlapped is set, other jobs ran meanwhile, and some of those may be theirs.
	LeftBehind      []Remnant `json:"left_behind"`
	LeftBehindCount int       `json:"left_behind_count"`
	LeftBehindBytes int64     `json:"left_behind_bytes"`
	Overlapped      bool      `json:"overlapped"`
}

// An Identity is what a runner calls a job. Its fields are untrusted text, and empty if the runner does not say.
type Identity struct {
	ID      string `json:"id"`
	Project string `json:"project"`
	Job     string `json:"job"` // its name in the pipeline
}

// A Remnant is an entry of /tmp, /var/tmp or /dev/shm, or a System V object.
type Remnant struct {
	Name  string `json:"name"` // a path, or such as "System V segment 12": untrusted text
	Bytes int64  `json:"bytes"`
}

// An Outcome is how a job ended: one of these, or the [report.Reason] of the limit that ended it.
type Outcome string

// The outcomes.
const (
	Passed   Outcome = "passed"
	Failed   Outcome = "failed"
	Finished Outcome = "finished" // it ran its course, and the runner does not say whether it passed
	Canceled Outcome = "canceled"
	Lost     Outcome = "lost"  // its runner died
	Broken   Outcome = "error" // it could not be started or contained
)
