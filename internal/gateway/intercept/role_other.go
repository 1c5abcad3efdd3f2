//go:build !linux

package intercept

import (
	"errors"
	"io"
)

// ServeGateway is never reached on this system, which has no sandbox.
func ServeGateway() error { return errors.ErrUnsupported }

// ServeAuthority is never reached either.
func ServeAuthority(io.Reader, io.Writer) error { return errors.ErrUnsupported }
