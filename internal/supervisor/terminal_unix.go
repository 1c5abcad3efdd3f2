//go:build unix

package supervisor

import (
	"cmp"
	"errors"
	"os"
	"os/signal"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/state/registry"
	"github.com/contain/contain/internal/wire"
)

// holdTerminal makes this process lead the session of the workload's terminal, and
// has the leader start in its foreground. When a session's leader exits the kernel
// hangs the rest up, so that must be someone who outlasts them all.
func (p *process) holdTerminal(start *wire.Start) error {
	if plan := start.Isolation.Plan; plan != nil && plan.PIDNamespace {
		plan.HoldTerminal = true // its init does the same
		return nil
	}
	p.changed = true
	if session, _ := unix.Getsid(0); session != os.Getpid() {
		if group, err := unix.Getpgid(p.host); err == nil && group != 0 {
			_ = unix.Setpgid(0, group) // a group's leader may not leave
		}
		if _, err := unix.Setsid(); err != nil {
			return os.NewSyscallError("setsid", err)
		}
	}
	sys := start.Sys
	fd := int(start.Files[sys.Ctty].Fd())
	if err := unix.IoctlSetInt(fd, unix.TIOCSCTTY, 0); err != nil {
		return os.NewSyscallError("ioctl(TIOCSCTTY)", err)
	}
	sys.Setsid, sys.Setctty, sys.Setpgid, sys.Foreground, sys.Ctty = false, false, true, true, fd
	return nil
}

// ignoreJobControl follows the launch. A process in the session could otherwise have the terminal stop this one.
func ignoreJobControl() { signal.Ignore(unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU, unix.SIGIO) }

// isTerminal reports whether source is the other end of the workload's own terminal.
func (w *workload) isTerminal(source *os.File) bool {
	return w.plan.Inheritance.HoldTerminal && isDevice(source)
}

// hangUp tells the workload that nobody reads its terminal any more, and then
// closes that if it is not nil. The kernel would tell only the session's leader.
func (w *workload) hangUp(terminal *os.File) {
	if !w.signalGroup(func() { terminal.Close() }, unix.SIGHUP, unix.SIGCONT) {
		terminal.Close()
	}
}

// overrideStop continues a leader that its own terminal has stopped, if no host is there to stop with it.
func (w *workload) overrideStop(sig unix.Signal) {
	if w.plan.Inheritance.HoldTerminal && sig != unix.SIGSTOP {
		w.signalGroup(func() {}, unix.SIGCONT)
	}
}

// signalGroup signals the group of a living leader, which keeps that group's number from any other.
func (w *workload) signalGroup(done func(), sigs ...unix.Signal) (queued bool) {
	pid := w.tree.Leader().PID
	return w.onTree(&w.signals, func() {
		if pid > 1 && w.tree.SignalLeader(0) == nil {
			for _, sig := range sigs {
				if unix.Kill(-pid, sig) != nil {
					_ = w.tree.SignalLeader(sig) // it has left its group, or has just exited
				}
			}
		}
	}, done)
}

// useTerminal types into the terminal of a detached workload, or sets its size, on a request's goroutine.
func (w *workload) useTerminal(request registry.Request) error {
	const patience = 5 * time.Second
	terminal := w.terminal.Load()
	if terminal == nil {
		return errors.New("it has no terminal to attach to; start it with --pty")
	}
	if request.Rows > 0 && request.Columns > 0 {
		conn, err := terminal.SyscallConn()
		if err != nil {
			return err
		}
		size := &unix.Winsize{Row: request.Rows, Col: request.Columns}
		return cmp.Or(conn.Control(func(fd uintptr) { err = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, size) }), err)
	}
	_ = terminal.SetWriteDeadline(time.Now().Add(patience)) // the write meets the same error
	_, err := terminal.Write(request.Keys)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return errors.New("it is not reading its input")
	}
	return err
}
