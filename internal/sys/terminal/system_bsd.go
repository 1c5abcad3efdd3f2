//go:build unix && !linux

package terminal

import "golang.org/x/sys/unix"

const getModes, setModes = unix.TIOCGETA, unix.TIOCSETA

// maxLine is how much of one line a terminal is sure to hold. On macOS, MAX_INPUT is 1,024 bytes.
const maxLine = 1000

// hasReader cannot tell here.
func hasReader(int) bool { return false }
