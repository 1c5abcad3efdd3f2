//go:build unix && !linux

package relay

// growPipe does nothing: these systems grow a busy pipe by themselves.
func growPipe(uintptr, int) {}
