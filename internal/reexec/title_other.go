//go:build !linux

package reexec

// SetTitle does nothing: these systems show the executable's real name.
func SetTitle(string) {}
