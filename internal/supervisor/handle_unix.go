//go:build unix

package supervisor

import (
	"errors"
	"fmt"
	"os"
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

	diagnostics *os.File // its standard error

	mu      sync.Mutex
	reaping bool // PID may no longer be its own
}

// Spawn starts the executable at path as a supervisor, or this one if path is empty.
func Spawn(path string) (_ *Handle, err error) {
	if path == "" {
		if s := headstart.Take(); s != nil {
			return &Handle{Host: lease.Open(s.Lease), PID: s.PID, diagnostics: os.NewFile(uintptr(s.Diagnostics), "diagnostics")}, nil
		}
		if path, err = reexec.Executable(); err != nil {
			return nil, err
		}
	}
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer null.Close()
	diagnostics, stderr, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer stderr.Close()
	conn, remote, err := lease.New()
	if err != nil {
		diagnostics.Close()
		return nil, err
	}
	defer remote.Close()

	files := []uintptr{remote.Fd(), null.Fd(), stderr.Fd()}
	_ = unix.SetNonblock(int(files[2]), true) // nobody reads until it has died
	// A group led from outside our PID namespace has no number by which the leader
	// could join it later, so then the supervisor stays in it until the launch.
	group, _ := unix.Getpgid(0)
	pid, err := syscall.ForkExec(path, []string{role}, &syscall.ProcAttr{
		Env: reexec.Environ(), Files: files, Sys: &syscall.SysProcAttr{Setpgid: group != 0},
	})
	if err != nil {
		diagnostics.Close()
		conn.Close()
		return nil, &os.PathError{Op: "fork/exec", Path: path, Err: err}
	}
	return &Handle{Host: conn, PID: pid, diagnostics: diagnostics}, nil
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
// what it printed, unless it exited in good order.
func (h *Handle) Wait() error {
	h.Close()
	defer h.diagnostics.Close()
	h.mu.Lock()
	h.reaping = true
	h.mu.Unlock()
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
	head, n := make([]byte, 300), 0
	if raw, err := h.diagnostics.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { n, _ = unix.Read(int(fd), head) }) // does not wait
	}
	if n <= 0 {
		return ""
	}
	line, _, _ := strings.Cut(string(head[:n]), "\n")
	return ": " + printable.Escape(line)
}
