//go:build !linux

package place

import (
	"context"
	"errors"
	"fmt"

	"github.com/contain/contain/report"
)

// MoveBack has nothing to undo on these systems.
func (*Place) MoveBack() error { return nil }

// Attach has no scope to put a process into.
func (*Place) Attach(context.Context, int) error { return errors.ErrUnsupported }

// Admit has no scope to put a keeper into.
func (*Place) Admit(context.Context, int) error { return nil }

// AwaitGone has nothing to wait for.
func (*Place) AwaitGone() {}

// Backends lists the back ends to try, in order. These systems have one each.
// It drops Resources that limit nothing.
func Backends(request *Request) ([]report.Backend, error) {
	switch {
	case request.Backend != "" && request.Backend != onlyBackend:
		return nil, fmt.Errorf("this system has no %s back end, only %s: %w", request.Backend, onlyBackend, errors.ErrUnsupported)
	case request.Parent != "":
		return nil, fmt.Errorf("a cgroup parent needs Linux: %w", errors.ErrUnsupported)
	}
	return []report.Backend{onlyBackend}, checkLimits(request)
}

// A Spare is a place that is made ahead of its workload. Only Linux has anything to make.
type Spare struct{}

// Spare returns nil.
func (*Place) Spare(func(string)) *Spare { return nil }

// Close does nothing.
func (*Spare) Close() {}

// ScopeEndsAtLogout is for systemd, which only Linux has.
func ScopeEndsAtLogout() bool { return false }
