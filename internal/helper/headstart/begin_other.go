//go:build !linux

package headstart

// Begin does nothing on this system.
func Begin() {}

// Discard does nothing on this system.
func Discard() {}
