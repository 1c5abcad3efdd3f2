//go:build !linux

package supervisor

// setTitle does nothing: these systems show the executable's real name.
func setTitle() {}
