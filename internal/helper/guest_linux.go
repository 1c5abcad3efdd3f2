package helper

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/helper/headstart"
)

// GuestRole is the argv[0] of a guest, the parent of commands in a job.
const GuestRole = "contain-guest"

// StartGuest starts a guest in a session of its own, on the calling thread.
// It is executed from program, unless that is nil.
func StartGuest(lease, program *os.File, spawn Spawn) (pid int, err error) {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return 0, err
	}
	defer null.Close()
	path, files := self, []uintptr{lease.Fd(), null.Fd(), null.Fd()}
	if program != nil {
		path, files = "/proc/self/fd/3", append(files, program.Fd())
	}
	pid, err = spawn(path, []string{GuestRole}, &syscall.ProcAttr{Dir: "/", Env: Environ(), Files: files, Sys: &syscall.SysProcAttr{Setsid: true}})
	runtime.KeepAlive(lease)
	runtime.KeepAlive(program)
	return pid, os.NewSyscallError("fork/exec", err)
}

// UnreadableSelf returns a copy of the running program that can be executed, and
// neither read nor changed. A process that runs it cannot be traced from its first
// instruction on, and needs no path that a sandbox would have to allow.
func UnreadableSelf() (_ *os.File, err error) {
	const flags = unix.MFD_CLOEXEC | unix.MFD_ALLOW_SEALING
	fd, err := unix.MemfdCreate(headstart.Role, flags|unix.MFD_EXEC)
	if errors.Is(err, unix.EINVAL) { // before Linux 6.3, which has no need of that flag
		fd, err = unix.MemfdCreate(headstart.Role, flags)
	}
	if err != nil {
		return nil, fmt.Errorf("make an executable file in memory, which vm.memfd_noexec can forbid: %w", err)
	}
	program := os.NewFile(uintptr(fd), headstart.Role)
	original, err := os.Open(self)
	if err == nil {
		defer original.Close()
		_, err = io.Copy(program, original)
	}
	if err == nil {
		err = program.Chmod(0o111)
	}
	if err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SEAL|unix.F_SEAL_SHRINK|unix.F_SEAL_GROW|unix.F_SEAL_WRITE)
	}
	if err != nil {
		program.Close()
		return nil, fmt.Errorf("copy the supervisor's program: %w", err)
	}
	return program, nil
}
