//go:build !linux

package intercept

import "errors"

// ServeGateway is never reached on this system, which has no sandbox.
func ServeGateway() error { return errors.ErrUnsupported }
