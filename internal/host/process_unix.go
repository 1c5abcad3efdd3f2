//go:build unix

package host

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/helper"
	"github.com/contain/contain/internal/helper/headstart"
	"github.com/contain/contain/internal/wire"
)

func startProcess(path string, _ bool) (_ *process, err error) {
	var s *headstart.Supervisor
	if path == "" {
		s = headstart.Take()
		path, err = helper.Executable()
	}
	early := s != nil
	if !early && err == nil {
		s, err = headstart.Start(path, helper.Environ())
	}
	if err != nil {
		return nil, err
	}
	// The command has no other reaper, and so can spare the trial fork with which os looks for handles.
	handle := &os.Process{Pid: s.PID}
	if !early {
		handle, _ = os.FindProcess(s.PID) // never fails on Unix
	}
	return &process{Process: handle, lease: wire.Open[wire.Request, wire.Notice](s.Lease, true), diagnostics: diagnostics(s.Diagnostics)}, nil
}

// wake continues a supervisor that someone has stopped.
func (p *process) wake() { p.signal(unix.SIGCONT) }

// diagnostics is a non-blocking pipe, which is kept out of the runtime's poller.
type diagnostics int

func (d diagnostics) read(p []byte) int {
	n, _ := unix.Read(int(d), p)
	return max(n, 0)
}

func (d diagnostics) close() { unix.Close(int(d)) }
