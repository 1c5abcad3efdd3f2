// Package keeper ends a workload whose supervisor has died. That is the host's work
// for as long as there is a host. Once a workload is released it is that of the
// keeper, a helper that does nothing else, and sleeps until then.
//
// If it is known from the start that a workload may be released, the keeper is the
// supervisor's parent, and on Linux inherits its orphans. Otherwise it is started at
// the release, and has the same means as a host that is no wrapper.
//
// Windows has no keeper: there the system ends a job when its last handle is closed.
package keeper

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/contain/contain/internal/backend"
	"github.com/contain/contain/internal/backend/native"
	"github.com/contain/contain/internal/sandbox/guard"
	"github.com/contain/contain/internal/state/ownerless"
	"github.com/contain/contain/internal/state/registry"
	"github.com/contain/contain/internal/sys/printable"
	"github.com/contain/contain/internal/sys/signals"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// ErrSupervisorLost is matched by the error that [Rescue] returns.
var ErrSupervisorLost = errors.New("lost its supervisor")

// Rescue kills the workload in c, whose supervisor is dead. It returns the report, and
// the error in it, which quotes death. The adopter is nil unless this process is one.
func Rescue(c *wire.Handover, adopter *native.Adopter, death error) (r report.Report, lost error) {
	remains, complete := native.Remains(c.Site, c.Leader, adopter, true)
	if lost = fmt.Errorf("%w: %w", ErrSupervisorLost, death); !complete {
		lost = fmt.Errorf("%w; processes that had detached themselves may still be running", lost)
	}
	r = backend.Rescue(context.Background(), remains, c.Leader.PID)
	r.Version, r.Backend, r.Reason = report.Version, c.Site.Backend, report.SupervisorLost
	r.Guarantees.EscapeesHeld, r.Sandbox, r.Error = complete, guard.Check(c.Isolation), new(lost.Error())
	return r, lost
}

// Conclude returns the last record of a workload that [Rescue] has ended with that result.
func Conclude(record registry.Record, result *report.Report) registry.Record {
	record.Ended, record.Report = time.Now(), result
	record.Gone = record.Lost() && ownerless.ProveGone(record) == nil
	return record
}

// Death says how a process ended, with the first line that it printed. It is nil for
// one that exited in good order, and for a state that is nil. Of a keeper whose
// supervisor died before the release, it says how the supervisor did.
func Death(state *os.ProcessState, read func([]byte) int) error {
	if state == nil || state.Success() {
		return nil
	}
	head := make([]byte, 300)
	line, _, _ := strings.Cut(string(head[:read(head)]), "\n")
	if state.ExitCode() == statusSupervisorDied && line != "" {
		return errors.New(printable.Escape(line))
	}
	how := "exited with status " + strconv.Itoa(state.ExitCode())
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		how = "died of " + signals.Name(status.Signal())
	}
	if line != "" {
		how += ": " + printable.Escape(line)
	}
	return errors.New("it " + how)
}

// statusSupervisorDied is the exit status of a keeper that leaves a dead supervisor's workload to the host.
const statusSupervisorDied = 119
