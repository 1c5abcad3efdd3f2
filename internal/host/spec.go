// Package host is one run from the caller's side. A [Spec] is plain data; a plan
// made from it holds what the launch needs; a [Session] follows the workload.
//
// The host copies bytes and passes on what it sees. It decides nothing and
// writes no result, unless the supervisor has died or is stuck.
package host

import (
	"context"
	"errors"
	"fmt"

	"github.com/contain/contain/internal/host/place"
	"github.com/contain/contain/internal/host/ready"
	"github.com/contain/contain/internal/host/sandbox"
	"github.com/contain/contain/internal/host/stdio"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// A Spec describes a run. The API's Cmd documents each setting.
type Spec struct {
	// Start has the settings that go to the supervisor as they are. Its Files are
	// those after the standard three. Planning fills in the rest.
	Start wire.Start
	// Err, if not nil, is why the run must not start. It is still reported.
	Err error

	Stdio        stdio.Spec
	Place        place.Spec
	Sandbox      *sandbox.Spec
	Ready        *ready.Spec
	PIDNamespace bool

	TempDirEnv  []string
	TempDirLink string
	SHA256      []byte

	Detach                 bool
	LogLimit               int64
	ReportPath, EventsPath string

	TimelinePath, SummaryPath string
	BeforeStop                string
	SampledLimits             bool

	Restart    bool  // it goes on with the log of the workload that had its name
	Step       *Step // nil unless it is to run inside a job
	Supervisor string
	Pool       *Pool
	Wrapper    bool
}

// An Outcome is how a run went: the one result, and the errors that only the host can give.
type Outcome struct {
	wire.Outcome
	Released bool          // before the leader's end
	Hurry    report.Reason // the first wish that it be over, if there was one
	Lost     error         // what became of the supervisor
	Stream   error         // of a relay
}

// ContextErr is the error of a context that is done. It matches its cause too.
func ContextErr(ctx context.Context) error {
	err, cause := ctx.Err(), context.Cause(ctx)
	if errors.Is(err, cause) {
		return err
	}
	return fmt.Errorf("%w: %w", err, cause)
}

// ours marks an error as the package's own rather than the program's.
func ours(err error) error { return fmt.Errorf("contain: %w", err) }
