package named

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"sync"
	"time"

	"github.com/contain/contain/internal/state/registry"
	"github.com/contain/contain/report"
)

// answerPatience is how long a supervisor has to describe its workload.
const answerPatience = 5 * time.Second

// ErrNoWorkload is matched by the error for a name that no workload has or had.
// It matches [fs.ErrNotExist] in turn.
var ErrNoWorkload = registry.ErrNoWorkload

// A State is what a workload is doing. Later versions may add more.
type State string

// The states.
const (
	Starting State = "starting" // it is not ready yet
	Running  State = "running"
	Paused   State = "paused"
	Stopping State = "stopping"
	Ended    State = "ended"
	Lost     State = "lost"    // nobody saw all of it end, and processes may remain
	Unknown  State = "unknown" // its supervisor does not answer, or its record is damaged
)

// A Workload is a named workload at one moment. A nil pointer, which is null in
// JSON, is a value that is unknown or does not apply.
type Workload struct {
	Name    string         `json:"name"`
	State   State          `json:"state"`
	Command []string       `json:"command"` // untrusted text
	Backend report.Backend `json:"backend"`
	PID     *int           `json:"pid"` // the leader's, while the workload is live
	Started *time.Time     `json:"started"`
	Ended   *time.Time     `json:"ended"`
	// FirstStarted is Started, unless the workload has been restarted since.
	FirstStarted *time.Time `json:"first_started"`

	Processes []report.Process `json:"processes"` // parents first
	Ports     []int            `json:"ports"`     // TCP ports on which they listen
	CPU       *report.Duration `json:"cpu_ms"`    // used so far
	Memory    *uint64          `json:"memory_bytes"`
	LogLost   int64            `json:"log_lost_bytes"` // output that the disk refused

	// Published lists the ports at which the machine reaches a sandbox that has not ended.
	Published []report.PublishedPort `json:"published,omitzero"`

	// Report says how an Ended workload did so. If FailLeftovers is set, it was
	// started with the policy under which leftovers are a failure.
	Report        *report.Report `json:"report"`
	FailLeftovers bool           `json:"fail_leftovers"`

	// Error is why something above is missing.
	Error *string `json:"error"`
}

// List describes every workload, ended ones included, in the order of their
// names. Trouble with one is told in its Error, and does not fail the call.
func List(ctx context.Context) ([]Workload, error) {
	const askers = 16
	entries, release, err := allEntries()
	if err != nil {
		return nil, err
	}
	defer release()
	workloads := make([]Workload, len(entries))
	turns := make(chan struct{}, askers)
	var asking sync.WaitGroup
	for i, entry := range entries {
		turns <- struct{}{}
		asking.Go(func() {
			workloads[i], _ = describe(ctx, entry)
			<-turns
		})
	}
	asking.Wait()
	return slices.DeleteFunc(workloads, func(w Workload) bool { return w.Name == "" }), context.Cause(ctx)
}

// NamesOptions says which workloads [Names] lists. The zero value is those that
// may still have processes: the live and the [Lost].
type NamesOptions struct {
	// IncludeEnded lists every workload that has a record.
	IncludeEnded bool
}

// Names lists workloads' names, in order. Unlike [List] it asks no supervisor
// anything, so one that does not answer cannot delay it.
func Names(options NamesOptions) ([]string, error) {
	entries, release, err := allEntries()
	if err != nil {
		return nil, err
	}
	defer release()
	var names []string
	for _, entry := range entries {
		if options.IncludeEnded || entry.Live() {
			names = append(names, entry.Name)
		} else if record, err := entry.FinalRecord(); err == nil && record.Lost() {
			names = append(names, entry.Name)
		}
	}
	return names, nil
}

// Inspect describes one workload.
func Inspect(ctx context.Context, name string) (Workload, error) {
	return withEntry(name, func(entry registry.Entry) (Workload, error) { return describe(ctx, entry) })
}

func allEntries() (entries []registry.Entry, release func(), err error) {
	names, err := registry.OpenDefault()
	if errors.Is(err, fs.ErrNotExist) {
		return nil, func() {}, nil
	} else if err != nil {
		return nil, nil, err
	}
	if entries, err = names.Entries(); err != nil {
		names.Close()
		return nil, nil, err
	}
	return entries, func() { names.Close() }, nil
}

// withEntry is [registry.With] for a use that has a result.
func withEntry[T any](name string, use func(registry.Entry) (T, error)) (result T, err error) {
	err = registry.With(name, func(entry registry.Entry) (err error) {
		result, err = use(entry)
		return err
	})
	return result, err
}

// describe fails only for an entry that is just being made or removed.
func describe(ctx context.Context, entry registry.Entry) (Workload, error) {
	return describeBy(ctx, entry, registry.Inspect)
}

func describeBy(ctx context.Context, entry registry.Entry, op registry.Op) (Workload, error) {
	if !entry.Live() {
		return describeEnded(entry)
	}
	response, err := ask(ctx, entry, op)
	if errors.Is(err, registry.ErrGone) {
		return describeEnded(entry)
	}
	record, damage := entry.Record()
	w := fromRecord(entry, record)
	w.Published = record.Published
	if problem := errors.Join(err, damage); problem != nil {
		w.Error = new(problem.Error())
	}
	if snapshot := response.Snapshot; snapshot != nil {
		w.State, w.CPU, w.Memory, w.LogLost = State(snapshot.Phase), snapshot.CPU, snapshot.Memory, snapshot.LogLost
		w.Processes = append(w.Processes, snapshot.Members...)
		for _, process := range w.Processes {
			w.Ports = append(w.Ports, process.Ports...)
			if process.PID == record.PID {
				w.PID = &record.PID
			}
		}
		slices.Sort(w.Ports)
		w.Ports = slices.Compact(w.Ports)
	}
	return w, nil
}

// ask is for an operation that a working supervisor answers at once.
func ask(ctx context.Context, entry registry.Entry, op registry.Op) (registry.Response, error) {
	patience := answerPatience
	if op == registry.Pause {
		patience *= 2 // the supervisor gives up first, and says why
	}
	ctx, cancel := context.WithTimeoutCause(ctx, patience, registry.ErrSilent)
	defer cancel()
	return entry.Call(ctx, op)
}

func describeEnded(entry registry.Entry) (Workload, error) {
	record, err := entry.FinalRecord()
	if errors.Is(err, fs.ErrNotExist) {
		return Workload{}, ErrNoWorkload
	}
	if (err == nil && record.Report == nil && record.Rebooted()) || (err != nil && !errors.Is(err, registry.ErrNewer) && entry.PredatesBoot()) {
		record.Report, err = lostReport(record, restarted), nil
	}
	if err != nil {
		w := fromRecord(entry, record)
		w.Error = new(err.Error())
		return w, nil
	}
	return fromFinalRecord(entry, record), nil
}

func fromFinalRecord(entry registry.Entry, record registry.Record) Workload {
	w := fromRecord(entry, record)
	if record.Lost() {
		w.State, w.Ended = Lost, nil
	}
	return w
}

const restarted = "the machine was restarted"

func lostReport(record registry.Record, why string) *report.Report {
	return &report.Report{Version: report.Version, Backend: record.Backend, Reason: report.SupervisorLost, Error: &why}
}

func fromRecord(entry registry.Entry, record registry.Record) Workload {
	w := Workload{
		Name: entry.Name, State: Unknown, Command: record.Command, Backend: record.Backend,
		Processes: []report.Process{}, Ports: []int{}, LogLost: record.LogLost,
		Report: record.Report, FailLeftovers: record.FailLeftovers,
	}
	if !record.Started.IsZero() {
		w.Started, w.FirstStarted = &record.Started, new(record.FirstStart())
	}
	if !record.Ended.IsZero() {
		w.Ended = &record.Ended
	}
	if record.Report != nil {
		w.State = Ended
		if usage := record.Report.Usage; usage.CPUUser != nil && usage.CPUSystem != nil {
			w.CPU = &report.Duration{Duration: usage.CPUUser.Duration + usage.CPUSystem.Duration}
		}
	}
	return w
}

// ExamineOptions says what [Examine] adds.
type ExamineOptions struct {
	// ShowArgs adds each process's command line, as does having started the workload with ShowArgs.
	ShowArgs bool
}

// Examine is [Inspect], and on Linux also says what each process is waiting for.
// That can take up to a second more.
func Examine(ctx context.Context, name string, options ExamineOptions) (Workload, error) {
	op := registry.Examine
	if options.ShowArgs {
		op = registry.ExamineArgs
	}
	return withEntry(name, func(entry registry.Entry) (Workload, error) { return describeBy(ctx, entry, op) })
}
