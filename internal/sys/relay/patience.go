package relay

import (
	"os"
	"time"
)

// diskPatience outlasts a busy disk, and still bounds the wait for a dead server's.
const diskPatience = 10 * time.Second

// Patience returns how long a last write to file is worth waiting for. That is
// forReader, unless the file is a regular one, which has no reader to stall it.
func Patience(file *os.File, forReader time.Duration) time.Duration {
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		return diskPatience
	}
	return forReader
}
