//go:build unix

package supervisor

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/headstart"
	"github.com/contain/contain/internal/lease"
	"github.com/contain/contain/internal/printable"
	"github.com/contain/contain/internal/reexec"
	"github.com/contain/contain/internal/signals"
)

// A Handle is a host's hold on a supervisor.
type Handle struct {
	*lease.Host
	PID int

	diagnostics int // its standard error

	mu      sync.Mutex
	reaping bool // PID may no longer be its own
}

// Spawn starts the executable at path as a supervisor, or this one if path is empty.
func Spawn(path string) (_ *Handle, err error) {
	if path == "" {
		if s := headstart.Take(); s != nil {
			return hold(s), nil
		}
		if path, err = reexec.Executable(); err != nil {
			return nil, err
		}
	}
	s, err := headstart.Start(path, reexec.Environ())
	if err != nil {
		return nil, err
	}
	return hold(s), nil
}

func hold(s *headstart.Supervisor) *Handle {
	return &Handle{Host: lease.Open(s.Lease), PID: s.PID, diagnostics: s.Diagnostics}
}

// Continue wakes a supervisor that someone has stopped.
func (h *Handle) Continue() { h.signal(unix.SIGCONT) }

// Kill kills the supervisor, which leaves its workload to the host.
func (h *Handle) Kill() { h.signal(unix.SIGKILL) }

func (h *Handle) signal(sig syscall.Signal) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.reaping {
		_ = unix.Kill(h.PID, sig) // an unreaped child is always there
	}
}

// Wait ends the lease and reaps the supervisor. The error says how it died, and
// what it printed, unless it exited in good order. Only the first call does anything.
func (h *Handle) Wait() error {
	h.mu.Lock()
	again := h.reaping
	h.reaping = true
	h.mu.Unlock()
	if again {
		return nil
	}
	h.Close()
	defer unix.Close(h.diagnostics)
	for {
		var status syscall.WaitStatus
		_, err := syscall.Wait4(h.PID, &status, unix.WUNTRACED, nil)
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil || status == 0: // the host may have a reaper of its own
			return nil
		case status.Signaled():
			return fmt.Errorf("it died of %s%s", signals.Name(status.Signal()), h.lastWords())
		case status.Exited():
			return fmt.Errorf("it exited with status %d%s", status.ExitStatus(), h.lastWords())
		default:
			_ = unix.Kill(h.PID, unix.SIGCONT)
		}
	}
}

func (h *Handle) lastWords() string {
	head := make([]byte, 300)
	n, _ := unix.Read(h.diagnostics, head) // does not wait
	if n <= 0 {
		return ""
	}
	line, _, _ := strings.Cut(string(head[:n]), "\n")
	return ": " + printable.Escape(line)
}
