package ci

import (
	"time"

	"github.com/contain/contain"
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

func outcomeOf(result *contain.Result) Outcome {
	switch r := result.Reason; {
	case result.Error != nil, result.SurvivorCount > 0, r == report.StartFailed, r == report.SupervisorLost, r == report.HelperLost:
		return Broken
	case r == report.LeaseLost:
		return Lost
	case r == report.Canceled:
		return Canceled
	case cutShort(result):
		return Outcome(r)
	case result.ExitCode == nil && result.Signal == nil:
		return Finished
	case result.ExitCode != nil && *result.ExitCode == 0:
		return Passed
	}
	return Failed
}

// fill takes in a job's report.
func (e *LedgerEntry) fill(result *contain.Result) {
	usage := result.Usage
	e.Wall, e.Outcome, e.MemoryPeak, e.PIDsPeak = result.Wall, outcomeOf(result), usage.MemoryPeak, usage.PIDsPeak
	if e.Outcome == Passed || e.Outcome == Failed {
		e.ExitCode = result.ExitCode
	}
	if usage.CPUUser != nil && usage.CPUSystem != nil {
		e.CPU = &report.Duration{Duration: usage.CPUUser.Duration + usage.CPUSystem.Duration}
	}
	if e.MemoryPeak == nil && result.Sampled != nil {
		e.MemoryPeak = result.Sampled.MemoryPeak
	}
	// GitLab's stages are not the job's leader, so a step that was ended is not among its leftovers.
	if e.Leaks = []report.Process{}; ranItsCourse(result) || (e.Runner == GitLab && e.Outcome != Lost && e.Outcome != Broken) {
		e.Leaks, e.LeakCount = append(e.Leaks, result.Leftovers...), &result.LeftoverCount
	}
}
