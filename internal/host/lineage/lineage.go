// Package lineage settles how a leader relates to the host, whose child it seems
// to be: its process group, its session and its console.
package lineage

import (
	"errors"
	"fmt"

	"github.com/contain/contain/internal/wire"
)

// A Spec is what bears on a leader's lineage, besides its SysProcAttr.
type Spec struct {
	Mirror    bool // the host is to stop when the leader does
	OwnGroup  bool // a process group is what holds the workload together
	Detach    bool
	Sandboxed bool
	Terminal  int // the standard stream that is a terminal of its own, or -1
}

// Plan changes start.Sys, and may put files into start.Inheritance.
func Plan(start *wire.Start, spec Spec) error {
	if name := refusedAttribute(start.Sys); name != "" {
		return fmt.Errorf("SysProcAttr.%s cannot hold under a supervisor: %w", name, errors.ErrUnsupported)
	}
	return plan(start, spec)
}
