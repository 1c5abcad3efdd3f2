//go:build !linux

package sandbox

// Probe reports that this system has no sandbox.
func Probe() (host Host, ok bool) { return Host{}, false }
