//go:build unix

package registry

import (
	"errors"
	"io/fs"
	"os"
	"sync"

	"github.com/contain/contain/internal/sys/proc"
)

// self names this process, or is zero if that cannot be done.
var self = sync.OnceValue(func() Holder {
	info, _ := proc.Find(os.Getpid()) // without it, the socket is the only way here
	return Holder{PID: info.PID, Birth: info.Birth}
})

// CutOff reports whether the socket of a recorded workload has been deleted.
func (e Entry) CutOff() bool {
	if !e.recorded() { // first, since the socket comes before the record
		return false
	}
	_, err := e.registry.root.Lstat(e.dirName() + separator + controlFile)
	return errors.Is(err, fs.ErrNotExist)
}
