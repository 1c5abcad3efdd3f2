//go:build unix && !linux

package terminal

// maxLine is how much of one line a terminal is sure to hold. On macOS, MAX_INPUT is 1,024 bytes.
const maxLine = 1000

// hasReader cannot tell here.
func hasReader(int) bool { return false }
