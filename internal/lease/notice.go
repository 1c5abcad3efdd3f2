package lease

import (
	"errors"
	"syscall"

	"github.com/contain/contain/internal/idle"
	"github.com/contain/contain/report"
)

// A Notice is a message from the supervisor. Exactly one field is set.
type Notice struct {
	Started     *Started
	StartFailed *Failure
	Answer      *Answer
	Suspended   syscall.Signal // the leader was stopped by this signal
	Keeping     *Outcome       // the leader is done, and the leftovers may be released
	Finished    *Outcome
	Refused     string // a request was not understood, and the lease is over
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
	Activity idle.Sample
	Members  []report.Process
}

// An Outcome is how a workload ended.
type Outcome struct {
	Report report.Report
	Leader *Exit // nil if its end was not seen
	// Waiting says that the supervisor needs the Acknowledge before it exits.
	Waiting bool
	// Reusable says that the supervisor will take another Start.
	Reusable bool
}

// An Exit is the end of one process.
type Exit struct {
	Status syscall.WaitStatus
	Usage  syscall.Rusage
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

func (f *Failure) Error() string { return f.Text }

func (f *Failure) Unwrap() error {
	if f.Errno == 0 {
		return nil
	}
	return f.Errno
}
