//go:build unix

package wrapper

import (
	"os"
	"os/signal"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sys/descriptor"
	"github.com/contain/contain/internal/sys/signals"
	"github.com/contain/contain/internal/sys/terminal"
	"github.com/contain/contain/internal/wire"
)

// Withhold keeps from the workload an inherited descriptor that was meant for its wrapper.
func Withhold(fd int) { unix.CloseOnExec(fd) }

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

// Catch has the wrapper act on signals from now on. Call it just before the
// launch, with the workload's own terminal if it has one.
func (w *Wrapper) Catch(plan *wire.Start, pty *terminal.PTY) error {
	w.plan, w.pty, w.caughtUp = plan, pty, make(chan struct{})
	wanted := signals.Catchable()
	switch {
	case w.plan.Inheritance.SharedGroup:
		w.terminal = terminal.OpenControlling()
		wanted = append(wanted, unix.SIGTSTP) // whether Ctrl-Z stops the job is for the leader to decide
	case w.plan.Naming.Log != nil: // what is being detached is no part of this job
	default:
		wanted = append(wanted, unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU, unix.SIGCONT)
	}
	if !w.plan.Inheritance.SharedGroup && !w.plan.Sys.Setctty { // a terminal would tell it of its size
		wanted = append(wanted, unix.SIGWINCH)
	}
	caught := make(chan os.Signal, 2*signals.Last)
	signal.Notify(caught, slices.DeleteFunc(wanted, signal.Ignored)...)
	children := make(chan os.Signal, 1) // apart, so that a flood of orphans crowds out no other signal
	signal.Notify(children, unix.SIGCHLD)
	signals.DropUncatchable()
	go w.standIn(caught, children)
	return nil
}

// standIn acts on signals for good. The first few came early: before the launch,
// so that no key can have sent them to the leader.
func (w *Wrapper) standIn(caught chan os.Signal, children <-chan os.Signal) {
	<-w.started
	early, job := len(caught), &job{Wrapper: w}
	w.pty.Started(w.workload.Leader().PID)
	for range early {
		job.passOn(<-caught, true)
	}
	close(w.caughtUp)
	for {
		select {
		case sig := <-caught:
			job.passOn(sig, false)
		case sig := <-w.suspended:
			job.leaderStopped(sig)
		case <-job.look:
			job.lookAgain()
		case <-children: // someone may have stopped the supervisor
			w.workload.Wake()
		}
	}
}

// passOn ignores failure, which means that the workload has ended.
func (j *job) passOn(caught os.Signal, early bool) {
	sig := caught.(syscall.Signal) //nolint:forcetypeassert // os/signal delivers no other type
	key := (sig == unix.SIGINT || sig == unix.SIGQUIT) && !early
	switch {
	case sig == unix.SIGTSTP || sig == unix.SIGTTIN || sig == unix.SIGTTOU:
		j.suspend(sig)
	case sig == unix.SIGCONT:
		j.continued()
	case key && (j.terminal.Foreground() || j.pty.Foreground()):
		// A shared group has had it, and must not get a second. It is the leader's
		// business if there still is one, and otherwise ends the wait for the rest.
		lives := j.leaderLives()
		if j.pty != nil {
			j.pty.Interrupt(sig)
		}
		if !lives {
			_ = j.workload.Stop(0)
		}
	case sig == unix.SIGTERM || sig == unix.SIGINT || sig == unix.SIGQUIT || sig == unix.SIGABRT:
		_ = j.workload.Stop(sig)
	case sig == unix.SIGPIPE && j.plan.Delivers: // a write of the wrapper's own may have raised it
	default:
		_ = j.workload.Signal(sig)
	}
}
