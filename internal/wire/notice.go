package wire

import (
	"errors"
	"syscall"
	"time"

	"github.com/contain/contain/report"
)

// A Notice is a message from the supervisor. Exactly one field is set.
type Notice struct {
	Entered     *Job     // comes first, from the supervisor of a job
	Spawned     *Spawned // from a keeper
	Started     *Started
	StartFailed *Failure
	Answer      *Answer
	Suspended   syscall.Signal // the leader was stopped by this signal
	AskSilence  bool           // the workload is idle, unless the host has seen output or is stopped
	Ending      report.Reason  // the first wish that the workload be over, after which no slow reader is waited for
	Emptied     bool           // the tree is gone, and the result waits for the host's [Delivery]
	Keeping     bool           // the leader is done, and the leftovers may be released
	Changed     *Event         // from a guest
	Finished    *Outcome
	Refused     string // a request was not understood, and the lease is over
}

// An Event is news of a workload's processes. Exactly one field is set.
type Event struct {
	Exited    *Exit          // the leader
	Suspended syscall.Signal // the leader
	Resumed   bool           // the leader

	// Exceeded names a limit for which the system has refused or killed, or that was
	// found passed as the leader exited. It then comes before Exited.
	Exceeded report.Reason

	// Orphaned says that the guest of a command in a job has died. What is left must be killed.
	Orphaned bool
	// Empty says that every process is proved dead. It is the last event.
	Empty bool
}

// Started identifies the leader.
type Started struct {
	PID   int
	Birth uint64 // in the system's own unit; tells the leader from a successor
}

// An Answer is the reply to a request. Answers come in the order of the
// requests, and none follows Finished.
type Answer struct {
	Failure  *Failure
	Activity Sample
	Members  []report.Process
	Outcome  *Outcome // of a release
}

// A Sample is a reading of a workload's counters.
type Sample struct {
	CPU    time.Duration
	IO     uint64  // bytes read and written
	Memory *uint64 // bytes in use
	Paused bool    // it is frozen, so its silence is not its own doing
	Survey *Survey // nil unless every process was read
}

// A Survey is the sum of the readings of all a workload's processes.
type Survey struct {
	Memory     uint64        // bytes, each page counted once
	Tasks      uint64        // processes and threads
	Cost, Took time.Duration // of the reading: processor time, and elapsed
}

// An Outcome is how a workload ended.
type Outcome struct {
	Report report.Report
	Leader *Exit // nil if its end was not seen
	// Unclean and Unrecorded are the failures to remove what held the workload, and to write its result.
	Unclean, Unrecorded *Failure
	// CompanionLost says that a [Companion] did not last as long as the workload.
	CompanionLost *Failure
	// Waiting says that the supervisor needs the Acknowledge before it exits.
	Waiting bool
	// Reusable says that the supervisor will take another Start.
	Reusable bool
}

// Note puts a failure of contain's own into the report, after any others.
func (o *Outcome) Note(failure *Failure) {
	switch earlier := o.Report.Error; {
	case failure == nil:
	case earlier == nil:
		o.Report.Error = &failure.Text
	default:
		o.Report.Error = new(*earlier + "; " + failure.Text)
	}
}

// Add takes in what the host knows.
func (o *Outcome) Add(d Delivery) {
	o.Report.OutputTruncated = o.Report.OutputTruncated || d.Truncated
	if o.Unclean == nil && o.Report.SurvivorCount == 0 { // survivors explain a cgroup that cannot be removed
		o.Unclean = d.Unclean
		o.Note(o.Unclean)
	}
	o.Note(d.Stream)
}

// An Exit is the end of one process.
type Exit struct {
	Status syscall.WaitStatus
	Usage  syscall.Rusage
	// Unknown says that there is no status: there was no leader, or it was another's child.
	Unknown bool
}

// A Failure is an error in transit.
type Failure struct {
	Stage Stage
	Errno syscall.Errno
	Text  string
}

// A Stage says what a [Failure] is to be blamed on.
type Stage int

// The stages.
const (
	Supervising Stage = iota
	Placing           // another back end may work
	Executing         // the program or its attributes; Errno says why
	Searching         // a job has no program of that name
)

// Fail describes err. An err that already is a Failure keeps its stage.
func Fail(stage Stage, err error) *Failure {
	if err == nil {
		return nil
	}
	if failure, ok := errors.AsType[*Failure](err); ok {
		return failure
	}
	errno, _ := errors.AsType[syscall.Errno](err)
	return &Failure{Stage: stage, Errno: errno, Text: err.Error()}
}

// Err returns f as an error, which is nil if f is.
func (f *Failure) Err() error {
	if f == nil {
		return nil
	}
	return f
}

func (f *Failure) Error() string { return f.Text }

func (f *Failure) Unwrap() error {
	if f.Errno == 0 {
		return nil
	}
	return f.Errno
}

// Diagnosis is what the supervisor is to find out about a workload, beyond the usual.
type Diagnosis struct {
	ShowArgs bool

	// These use only the fields for a report.
	Timeline, Summary Journal
	TimelineIsPage    bool
	Title             string // what they call the workload
}

// Recorded reports whether the workload's course is to be written down.
func (d Diagnosis) Recorded() bool { return d.Timeline != Journal{} || d.Summary != Journal{} }

// Sampled reports whether any limit is held by surveys of the workload's processes.
func (l Limits) Sampled() bool { return l.Memory > 0 || l.Tasks > 0 }
