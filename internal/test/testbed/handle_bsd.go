//go:build unix && !linux

package testbed

import (
	"syscall"

	"github.com/contain/contain/internal/sys/proc"
)

type handle struct{ id proc.ID }

func openHandle(pid int) (handle, error) {
	p, err := proc.Find(pid)
	return handle{p.ID}, err
}

// Exited reports whether the process is dead, though perhaps a zombie.
func (h handle) Exited() bool { return !h.id.Alive() }

// Gone reports whether the process is dead and reaped.
func (h handle) Gone() bool {
	_, there := h.id.Refresh()
	return !there
}

// Signal sends sig, unless the process has gone.
func (h handle) Signal(sig syscall.Signal) { _ = h.id.Signal(sig) }

// Kill kills the process, unless it has gone.
func (h handle) Kill() { h.Signal(syscall.SIGKILL) }

func (handle) close() {}
