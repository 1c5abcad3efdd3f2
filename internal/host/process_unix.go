//go:build unix

package host

import (
	"encoding/binary"
	"os"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/helper"
	"github.com/contain/contain/internal/helper/headstart"
	"github.com/contain/contain/internal/sys/descriptor"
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

// appendLimits adds this process's priority and resource limits to a sum for [inherited].
func appendLimits(sum []byte) []byte {
	const resources = 16 // as many as any system has
	for resource := range resources {
		var limit unix.Rlimit
		_ = unix.Getrlimit(resource, &limit)
		sum = binary.AppendUvarint(binary.AppendUvarint(sum, uint64(limit.Cur)), uint64(limit.Max)) //nolint:unconvert // they are signed on FreeBSD
	}
	priority, _ := unix.Getpriority(unix.PRIO_PROCESS, 0)
	return binary.AppendVarint(sum, int64(priority))
}

// addInherited adds the descriptors that a wrapper inherited to files, under
// their own numbers, for a supervisor in a job, which has none of them.
func (r *run) addInherited(files []*os.File) ([]*os.File, error) {
	named := len(files)
	for _, fd := range descriptor.Inherited() {
		if fd < named {
			continue
		}
		file, err := descriptor.Copy(fd, "inherited")
		if err != nil {
			return nil, err
		}
		files = append(files, make([]*os.File, max(0, fd+1-len(files)))...)
		files[fd], r.lent = file, append(r.lent, file)
	}
	return files, nil
}
