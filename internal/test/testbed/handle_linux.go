package testbed

import (
	"errors"
	"os"
	"syscall"

	"github.com/contain/contain/pidfd"
)

type handle struct{ process *pidfd.Process }

func openHandle(pid int) (handle, error) {
	process, err := pidfd.Open(pid)
	return handle{process}, err
}

// Exited reports whether the process is dead, though perhaps a zombie.
func (h handle) Exited() bool { return h.process.Exited() }

// Gone reports whether the process is dead and reaped.
func (h handle) Gone() bool { return errors.Is(h.process.Signal(0), os.ErrProcessDone) }

// Signal sends sig, unless the process has gone.
func (h handle) Signal(sig syscall.Signal) { _ = h.process.Signal(sig) }

// Kill kills the process, unless it has gone.
func (h handle) Kill() { h.Signal(syscall.SIGKILL) }

func (h handle) close() { h.process.Close() }
