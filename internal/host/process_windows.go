package host

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/windows"

	"github.com/contain/contain/internal/sys/console"
	"github.com/contain/contain/internal/sys/winpipe"
	"github.com/contain/contain/internal/wire"

	"github.com/contain/contain/internal/helper"
	"github.com/contain/contain/internal/helper/headstart"
)

func startProcess(path string, detached bool) (_ *process, err error) {
	if path == "" {
		path, err = helper.Executable()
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
	pipe, stderr, err := winpipe.Inbound()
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
	p := &process{diagnostics: diagnostics{pipe: os.NewFile(uintptr(pipe), "diagnostics")}}
	p.lease, err = wire.New(func(far windows.Handle) (windows.Handle, error) {
		attr := &syscall.ProcAttr{Dir: dir, Env: helper.Environ(), Files: []uintptr{uintptr(far), null.Fd(), uintptr(stderr)}, Sys: sys}
		if detached { // the job of an SSH session kills its members when the session ends, but lets them leave
			sys.CreationFlags |= windows.CREATE_BREAKAWAY_FROM_JOB
		}
		pid, handle, err := syscall.StartProcess(path, []string{headstart.Role}, attr)
		if detached && errors.Is(err, windows.ERROR_ACCESS_DENIED) { // this job does not, as a workload's own does not
			sys.CreationFlags &^= windows.CREATE_BREAKAWAY_FROM_JOB
			pid, handle, err = syscall.StartProcess(path, []string{headstart.Role}, attr)
		}
		if err != nil {
			return 0, &os.PathError{Op: "fork/exec", Path: path, Err: err}
		}
		p.diagnostics.peer = windows.Handle(handle)
		p.Process, err = os.FindProcess(pid)
		return p.diagnostics.peer, err
	})
	if err != nil {
		p.diagnostics.close()
		return nil, err
	}
	return p, nil
}

// wake does nothing: Windows has no job control to stop a supervisor.
func (*process) wake() {}

// diagnostics also holds the handle through which the lease passes files, which lasts as long.
type diagnostics struct {
	pipe *os.File
	peer windows.Handle
}

func (d diagnostics) read(p []byte) (n int) {
	if raw, err := d.pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(pipe uintptr) { n, _ = winpipe.Buffered(pipe) })
	}
	if n > 0 {
		n, _ = d.pipe.Read(p)
	}
	return n
}

func (d diagnostics) close() {
	d.pipe.Close()
	_ = windows.CloseHandle(d.peer) // there is none if the start failed
}

// A process here keeps its token for life, and no workload can be entered.

func inherited() string                                        { return "" }
func insideWorkload() bool                                     { return false }
func (*run) addInherited(files []*os.File) ([]*os.File, error) { return files, nil }
