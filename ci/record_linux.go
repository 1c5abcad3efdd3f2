package ci

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/state/registry"
	"github.com/contain/contain/internal/state/scratch"
	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/named"
	"github.com/contain/contain/report"
)

// A jobState is what one call from a runner leaves for the next. It is kept out of
// a sandbox's reach, from a job's beginning until the job has been recorded.
type jobState struct {
	Workload string
	Name     string // unlike the workload's, it is never used again
	Runner   Runner
	Identity Identity
	Started  time.Time

	// Owner is the process that is to record the job. If that dies, the next job does it.
	Owner      int
	OwnerStart uint64

	User     int
	Isolated bool              // its temporary files go with it
	Daemons  string            // the directory through which its build daemons are found
	Ledger   string            // or ""
	Report   string            // or ""
	Links    map[string]string // from each file that the operator has named to the job's own

	Stages stages // GitLab's

	variables []string // that keep its daemons apart
}

func (h *Hook) statePath(workload string) string {
	return filepath.Join(h.StateDir, "open", workload+".json")
}

func (h *Hook) save(job *jobState) error {
	if err := os.MkdirAll(filepath.Dir(h.statePath(job.Workload)), 0o700); err != nil {
		return err
	}
	return writeJSON(h.statePath(job.Workload), job, 0o600)
}

// load's error matches [fs.ErrNotExist] if the job has been recorded, or never began.
func (h *Hook) load(workload string) (*jobState, error) {
	data, err := os.ReadFile(h.statePath(workload))
	if err != nil {
		return nil, err
	}
	job := &jobState{}
	if err := json.Unmarshal(data, job); err != nil {
		return nil, fmt.Errorf("%s: %w", h.statePath(workload), err)
	}
	return job, nil
}

func writeJSON[T any](path string, value T, mode fs.FileMode) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return replace(path, func(draft string) error { return os.WriteFile(draft, append(data, '\n'), mode) })
}

// replace puts what create makes in the place of path, at one stroke.
func replace(path string, create func(draft string) error) error {
	draft := filepath.Join(filepath.Dir(path), ".contain-"+registry.NewID())
	err := create(draft)
	if err == nil {
		err = os.Rename(draft, path)
	}
	if err != nil {
		_ = os.Remove(draft) // it may not have been made
	}
	return err
}

// nameFiles gives the job a report, an event log and a timeline of its own: out.json becomes out-NAME.json.
func (job *jobState) nameFiles(c *contain.Cmd) (err error) {
	job.Links = map[string]string{}
	for _, path := range []*string{&c.ReportPath, &c.EventsPath, &c.TimelinePath} {
		if info, err := os.Stat(*path); *path == "" || (err == nil && !info.Mode().IsRegular()) {
			continue
		}
		shared, err := filepath.Abs(*path)
		if err != nil {
			return err
		} else if strings.HasPrefix(shared, "/dev/") && !strings.HasPrefix(shared, "/dev/shm/") || strings.HasPrefix(shared, "/proc/") {
			continue // a descriptor
		}
		ext := filepath.Ext(shared)
		*path = strings.TrimSuffix(shared, ext) + "-" + job.Name + ext
		if job.Links[shared] = *path; path == &c.ReportPath {
			job.Report = *path
		}
	}
	return nil
}

// record closes the books on a job, and returns the lines on what it left behind. Of several calls
// only the first does so. A failure is complained of, since it is no reason to fail the job.
func (h *Hook) record(job *jobState, result *contain.Result) (lines []Line) {
	if os.Remove(h.statePath(job.Workload)) != nil {
		return nil
	}
	entry := LedgerEntry{Version: LedgerVersion, Runner: job.Runner, Identity: job.Identity, Name: job.Name, Started: job.Started, LeftBehind: []Remnant{}}
	entry.fill(result)
	ended := time.Now()
	if workload, err := named.Inspect(context.Background(), job.Workload); err == nil && workload.Ended != nil {
		ended = *workload.Ended
	}
	if entry.Overlapped = h.overlapped(job, ended); !job.Isolated && result.Reason != report.StartFailed {
		lines = entry.addRemnants(findRemnants(job.User, job.Started, ended))
	}
	var errs []error
	if job.Daemons != "" {
		errs = append(errs, scratch.Remove(job.Daemons))
	}
	if job.Runner == GitLab && result.Reason != report.StartFailed {
		errs = append(errs, correct(job, result))
	}
	for link, file := range job.Links {
		errs = append(errs, replace(link, func(draft string) error { return os.Symlink(filepath.Base(file), draft) }))
	}
	if job.Ledger != "" {
		errs = append(errs, appendEntry(job.Ledger, entry))
	}
	if err := errors.Join(errs...); err != nil {
		h.complain("recording the job " + job.Name + ": " + err.Error())
	}
	return lines
}

// correct rewrites the record and the report of a job whose supervisor knew only that it was stopped.
func correct(job *jobState, result *contain.Result) error {
	err := registry.With(job.Workload, func(entry registry.Entry) error {
		record, err := entry.FinalRecord()
		if err != nil {
			return err
		}
		record.Report = result
		return entry.Settle(record)
	})
	if info, missing := os.Stat(job.Report); missing == nil {
		err = errors.Join(err, writeJSON(job.Report, result, info.Mode().Perm()))
	}
	return err
}

// overlapped reports whether another job ran at any time that this one did.
func (h *Hook) overlapped(job *jobState, ended time.Time) bool {
	jobs, err := registry.Open(h.StateDir)
	if err != nil {
		return false
	}
	defer jobs.Close()
	entries, _ := jobs.Entries() // some are better than none
	for _, entry := range entries {
		other, err := entry.Record()
		if err == nil && entry.Name != job.Workload && other.Started.Before(ended) && (entry.Live() || other.Ended.After(job.Started)) {
			return true
		}
	}
	return false
}

// recordOrphans records the jobs that have ended, and whose owners will not.
func (h *Hook) recordOrphans() {
	files, _ := os.ReadDir(filepath.Dir(h.statePath(""))) // there is none before the first job
	for _, file := range files {
		name, isState := strings.CutSuffix(file.Name(), ".json")
		job, err := h.load(name)
		if !isState || err != nil {
			continue
		}
		if owner := procfs.Look(job.Owner, 0); owner.Alive() && owner.Start == job.OwnerStart && !h.abandoned(name) {
			continue
		}
		switch workload, err := named.Inspect(context.Background(), name); {
		case errors.Is(err, named.ErrNoWorkload):
			h.record(job, &contain.Result{Reason: report.StartFailed})
		case workload.Report != nil:
			if !cutShort(workload.Report) {
				workload.Report.Reason = report.LeaseLost
			}
			h.record(job, workload.Report)
		}
	}
}

func openLedger(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o666)
	if err != nil {
		return nil, fmt.Errorf("cannot write the ledger: %w", err)
	}
	return file, nil
}

// appendEntry adds a whole line or nothing. The error for nothing has the line, so that it is not lost.
func appendEntry(path string, entry LedgerEntry) error {
	line, err := json.Marshal(entry)
	if err != nil {
		return err
	}
	file, err := openLedger(path)
	if err == nil {
		err = errors.Join(appendLine(file, line), file.Close())
	}
	if err != nil {
		return fmt.Errorf("%w; its entry is %s", err, line)
	}
	return nil
}

func appendLine(file *os.File, line []byte) error {
	locked := unix.Flock(int(file.Fd()), unix.LOCK_EX) // O_APPEND alone does not hold on NFS
	info, err := file.Stat()
	if err := cmp.Or(locked, err); err != nil {
		return err
	}
	var last [1]byte
	if n, _ := file.ReadAt(last[:], info.Size()-1); n == 1 && last[0] != '\n' { // a crash has torn the last line
		line = append([]byte{'\n'}, line...)
	}
	if _, err = file.Write(append(line, '\n')); err != nil {
		_ = file.Truncate(info.Size()) // failing that, the next line begins anew
	}
	return err
}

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
	e.Wall, e.Outcome, e.MemoryPeak, e.PIDsPeak = result.Wall, outcomeOf(result), cmp.Or(usage.MemoryPeak, sampledPeak(result)), usage.PIDsPeak
	if e.Outcome == Passed || e.Outcome == Failed {
		e.ExitCode = result.ExitCode
	}
	if usage.CPUUser != nil && usage.CPUSystem != nil {
		e.CPU = &report.Duration{Duration: usage.CPUUser.Duration + usage.CPUSystem.Duration}
	}
	// GitLab's stages are not the job's leader, so a step that was ended is not among its leftovers.
	if e.Leaks = []report.Process{}; ranItsCourse(result) || (e.Runner == GitLab && e.Outcome != Lost && e.Outcome != Broken) {
		e.Leaks, e.LeakCount = append(e.Leaks, result.Leftovers...), &result.LeftoverCount
	}
}
