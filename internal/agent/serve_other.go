//go:build !linux

package agent

import "errors"

// Serve needs a job, which only Linux has.
func Serve(string, string) error { return errors.ErrUnsupported }
