//go:build !linux

package sandbox

import (
	"errors"

	"github.com/contain/contain/internal/wire"
)

// Probe reports that this system has no sandbox.
func Probe() (host Host, ok bool) { return Host{}, false }

// Apply is never reached on this system.
func Apply(*wire.Start, Policy) error { return errors.ErrUnsupported }
