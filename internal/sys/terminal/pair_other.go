//go:build unix && !linux

package terminal

import (
	"os"

	"github.com/creack/pty"
)

// openPair has only the machine's multiplexer, where there are no sandboxes.
func openPair(string) (master, slave *os.File, err error) { return pty.Open() }
