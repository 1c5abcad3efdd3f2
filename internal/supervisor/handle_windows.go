package supervisor

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/windows"

	"github.com/contain/contain/internal/console"
	"github.com/contain/contain/internal/lease"
	"github.com/contain/contain/internal/printable"
	"github.com/contain/contain/internal/reexec"
	"github.com/contain/contain/internal/winpipe"
)

// A Handle is a host's hold on a supervisor.
type Handle struct {
	*lease.Host
	PID int

	diagnostics *os.File // its standard error

	mu      sync.Mutex
	process windows.Handle // 0 once it has been waited for
}

// Spawn starts the executable at path as a supervisor, or this one if path is empty.
func Spawn(path string) (_ *Handle, err error) {
	if path == "" {
		path, err = reexec.Executable()
	} else {
		path, err = syscall.FullPath(path)
	}
	if err != nil {
		return nil, err
	}
	// A directory cannot be removed while it is some process's current one.
	dir, err := windows.GetSystemDirectory()
	if err != nil {
		return nil, os.NewSyscallError("GetSystemDirectory", err)
	}
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer null.Close()
	diagnostics, stderr, err := winpipe.Inbound()
	if err != nil {
		return nil, err
	}
	defer windows.CloseHandle(stderr) //nolint:errcheck // it is open

	// The supervisor leads the process group to which it will send CTRL_BREAK. That
	// needs a console, so if the host has none it gets one with no window.
	sys := &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP}
	if !console.Attached() {
		sys.CreationFlags |= windows.CREATE_NO_WINDOW
	}
	h := &Handle{diagnostics: os.NewFile(uintptr(diagnostics), "diagnostics")}
	h.Host, err = lease.New(func(far windows.Handle) (windows.Handle, error) {
		pid, process, err := syscall.StartProcess(path, []string{role}, &syscall.ProcAttr{
			Dir: dir, Env: reexec.Environ(), Files: []uintptr{uintptr(far), null.Fd(), uintptr(stderr)}, Sys: sys,
		})
		if err != nil {
			return 0, &os.PathError{Op: "fork/exec", Path: path, Err: err}
		}
		h.PID, h.process = pid, windows.Handle(process)
		return h.process, nil
	})
	if err != nil {
		h.diagnostics.Close()
		return nil, err
	}
	return h, nil
}

// Continue does nothing: Windows has no job control to stop a supervisor.
func (h *Handle) Continue() {}

// Kill kills the supervisor, which leaves its workload to the host.
func (h *Handle) Kill() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.process != 0 {
		_ = windows.TerminateProcess(h.process, 1) // it may be dead already
	}
}

// Wait ends the lease and waits for the supervisor. The error says how it died,
// and what it printed, unless it exited in good order.
func (h *Handle) Wait() error {
	h.Close()
	defer h.diagnostics.Close()
	h.mu.Lock()
	process := h.process
	h.process = 0
	h.mu.Unlock()
	defer windows.CloseHandle(process) //nolint:errcheck // it is open

	var status uint32
	if _, err := windows.WaitForSingleObject(process, windows.INFINITE); err != nil {
		return os.NewSyscallError("WaitForSingleObject", err)
	}
	if err := windows.GetExitCodeProcess(process, &status); err != nil || status == 0 {
		return os.NewSyscallError("GetExitCodeProcess", err)
	}
	return fmt.Errorf("it exited with status %d%s", status, h.lastWords())
}

func (h *Handle) lastWords() string {
	buffered := 0
	if raw, err := h.diagnostics.SyscallConn(); err == nil {
		_ = raw.Control(func(pipe uintptr) { buffered, _ = winpipe.Buffered(pipe) })
	}
	if buffered == 0 {
		return ""
	}
	head := make([]byte, 300)
	n, _ := h.diagnostics.Read(head)
	line, _, _ := strings.Cut(string(head[:n]), "\n")
	return ": " + printable.Escape(line)
}
