//go:build unix

package registry

import (
	"errors"
	"io/fs"
	"os"
	"runtime"
	"strings"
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

// predatesInit reports whether the workload began before this container's first process.
// When the one before that exited, the kernel killed all the others.
func (r Record) predatesInit() bool {
	if runtime.GOOS != "linux" {
		return false
	}
	first, err := proc.Find(1)
	if err != nil || r.Supervisor.Birth == 0 || first.Birth <= r.Supervisor.Birth || strings.HasPrefix(first.Name, "contain-") { // a sandbox
		return false
	}
	name, _ := os.Hostname()
	return r.Machine == "" || r.Machine == name
}

// Share returns the files with which another process can [Entry.Inherit] the claim. They remain the claim's.
func (c *Claim) Share() (lock, socket *os.File) { return c.lock, c.listener.file }

// Inherit takes up the claim of a supervisor that has died, from the files that it shared.
func (e Entry) Inherit(lock, socket *os.File) (*Claim, error) {
	dir, err := e.OpenDir()
	if err != nil {
		return nil, err
	}
	return &Claim{entry: e, dir: dir, lock: lock, listener: &listener{entry: e, file: socket}, finished: make(chan struct{})}, nil
}
