//go:build unix

package wrapper

import (
	"os"
	"os/signal"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sys/descriptor"
	"github.com/contain/contain/internal/sys/proc"
	"github.com/contain/contain/internal/sys/signals"
	"github.com/contain/contain/internal/sys/terminal"
	"github.com/contain/contain/internal/wire"
)

// Withhold keeps from the workload an inherited descriptor that was meant for its wrapper.
func Withhold(start *wire.Start, fd int) {
	if fd > 2 {
		unix.CloseOnExec(fd)
		start.Inheritance.Withheld = append(start.Inheritance.Withheld, fd) // the supervisor may have it already
	}
}

func giveUpDescriptors(stdin, stdout bool) {
	for _, fd := range descriptor.Inherited() {
		unix.Close(fd)
	}
	null, err := unix.Open(os.DevNull, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return // they then end with the workload
	}
	defer unix.Close(null)
	for fd, givenUp := range []bool{stdin, stdout} {
		if givenUp {
			_ = unix.Dup2(null, fd)
		}
	}
}

// Catch has the wrapper act on signals from now on. Call it just before the launch.
func (w *Wrapper) Catch() error {
	wanted := []os.Signal{unix.SIGTERM, unix.SIGINT, unix.SIGQUIT, unix.SIGHUP, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM, unix.SIGABRT}
	if w.start.Inheritance.SharedGroup {
		w.terminal = terminal.OpenControlling()
		wanted = append(wanted, unix.SIGTSTP) // whether Ctrl-Z stops the job is for the leader to decide
	} else if !w.start.Sys.Setctty {
		wanted = append(wanted, unix.SIGWINCH)
	}
	caught := make(chan os.Signal, 16)
	signal.Notify(caught, slices.DeleteFunc(wanted, signal.Ignored)...)
	children := make(chan os.Signal, 1) // apart, so that a flood of orphans crowds out no other signal
	signal.Notify(children, unix.SIGCHLD)
	go w.standIn(caught, children)
	return nil
}

// standIn acts on signals for good. The first few came early: before the launch,
// so that no key can have sent them to the leader.
func (w *Wrapper) standIn(caught, children <-chan os.Signal) {
	<-w.started
	for early := len(caught); ; {
		select {
		case sig := <-caught:
			w.passOn(sig.(syscall.Signal), early > 0) //nolint:forcetypeassert // os/signal delivers no other type
			early--
		case <-children: // someone may have stopped the supervisor
			w.workload.Wake()
		}
	}
}

// passOn ignores failure, which means that the workload has ended.
func (w *Wrapper) passOn(sig syscall.Signal, early bool) {
	typed := (sig == unix.SIGINT || sig == unix.SIGQUIT) && !early && w.terminal.Foreground()
	switch {
	case sig == unix.SIGTSTP:
		// A leader decides for itself: see Mirror. One that has answered by exiting leaves nothing to stop for.
		if !w.leaderLives() && w.workload.Lasts() {
			signals.Raise(sig)
		}
	case typed:
		// The group has had it, and must not get a second. It is the leader's
		// business if there still is one, and otherwise ends the wait for the rest.
		if !w.leaderLives() {
			_ = w.workload.Stop(0)
		}
	case sig == unix.SIGTERM || sig == unix.SIGINT || sig == unix.SIGQUIT || sig == unix.SIGABRT:
		_ = w.workload.Stop(sig)
	default:
		_ = w.workload.Signal(sig)
	}
}

// Mirror stops the wrapper with its leader, so that the shell sees the job stop.
func (w *Wrapper) Mirror(sig syscall.Signal) {
	leader := w.workload.Leader()
	// The news may be stale. If the leader is hidden, it is all that there is to go by.
	if now, seen := (proc.ID{PID: leader.PID, Birth: leader.Birth}).Refresh(); now.State == proc.Stopped || (!seen && unix.Kill(leader.PID, 0) == nil) {
		signals.Raise(sig)
	}
}
