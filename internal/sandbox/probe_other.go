//go:build !linux

package sandbox

import (
	"errors"
)

// Probe reports that this system has no sandbox.
func Probe() (machine Machine, ok bool) { return Machine{}, false }

// Plan is never reached on this system.
func Plan(Request) (Planned, error) { return Planned{}, errors.ErrUnsupported }
