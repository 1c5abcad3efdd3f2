//go:build !linux

package sandbox

import (
	"errors"
)

// Probe reports that this system has no sandbox.
func Probe() (host Host, ok bool) { return Host{}, false }

// Plan is never reached on this system.
func Plan(Request) (Planned, error) { return Planned{}, errors.ErrUnsupported }
