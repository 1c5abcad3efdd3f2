//go:build !linux

package helper

// SetTitle does nothing: these systems show the executable's real name.
func SetTitle(string) {}
