package isolate

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/wire"
)

// leaderAttributes returns those with which the init forks the leader. The init
// itself leads the session of the workload's own terminal, because the kernel
// hangs the rest up when a session's leader exits.
func leaderAttributes(o *wire.Order) (*syscall.SysProcAttr, error) {
	if !o.Plan.HoldTerminal {
		return &syscall.SysProcAttr{Setsid: o.Setsid, Setpgid: o.Setpgid, Setctty: o.Setctty, Ctty: o.Ctty}, nil
	}
	if _, err := unix.Setsid(); err != nil {
		return nil, os.NewSyscallError("setsid", err)
	}
	if err := unix.IoctlSetInt(o.Ctty, unix.TIOCSCTTY, 0); err != nil {
		return nil, os.NewSyscallError("ioctl(TIOCSCTTY)", err)
	}
	return &syscall.SysProcAttr{Foreground: true, Ctty: o.Ctty}, nil
}
