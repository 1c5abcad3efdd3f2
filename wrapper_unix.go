//go:build unix

package contain

import (
	"errors"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/descriptor"
	"github.com/contain/contain/internal/lease"
	"github.com/contain/contain/internal/signals"
	"github.com/contain/contain/internal/tree"
	"github.com/contain/contain/report"
)

// becomeWrapper is the part of [Cmd.Wrapper] that must precede the supervisor.
func (r *run) becomeWrapper() {
	r.start.Inheritance.ShellFallback = true
	if r.cmd.LeaseFile != nil {
		r.withhold(int(r.cmd.LeaseFile.Fd()))
	}
	if r.cmd.Backend != report.Pgroup || os.Getpid() == 1 { // that back end leaves orphans to init
		r.adopter = tree.Adopt()
	}
	r.whenStarted = append(r.whenStarted, func() {
		r.adopter.Tend(r.supervisor.PID)
		r.giveUpDescriptors()
	})
	r.amendments = append(r.amendments, func(result *Result) {
		if result.Reason != report.Exit && !result.Kept && r.start.Inheritance.SharedGroup {
			r.terminal.Repair()
		}
	})
	r.cleanups = append(r.cleanups, r.adopter.Close)
}

// withhold keeps from the workload an inherited descriptor that was meant for its wrapper.
func (r *run) withhold(fd int) {
	if r.cmd.Wrapper && fd > 2 {
		unix.CloseOnExec(fd)
		r.start.Inheritance.Withheld = append(r.start.Inheritance.Withheld, fd) // the supervisor may have it already
	}
}

// giveUpDescriptors lets a pipe end when the workload closes it, as it would with no wrapper.
func (r *run) giveUpDescriptors() {
	for _, fd := range descriptor.Inherited() {
		unix.Close(fd)
	}
	null, err := unix.Open(os.DevNull, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return // they then end with the workload
	}
	defer unix.Close(null)
	if r.cmd.Stdin == os.Stdin {
		_ = unix.Dup2(null, 0)
	}
	if r.cmd.Stdout == os.Stdout {
		_ = unix.Dup2(null, 1)
	}
}

// catchSignals has a wrapper act on signals from before the launch until it
// exits, so that none can come between a workload and its report.
func (r *run) catchSignals() error {
	if !r.cmd.Wrapper {
		return nil
	}
	wanted := []os.Signal{unix.SIGTERM, unix.SIGINT, unix.SIGQUIT, unix.SIGHUP, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM, unix.SIGABRT}
	if r.start.Inheritance.Mirror {
		// Whether Ctrl-Z stops the job is for the leader to decide.
		wanted = append(wanted, unix.SIGTSTP)
		r.suspended = r.mirror
	} else if r.streams.pty == nil {
		wanted = append(wanted, unix.SIGWINCH)
	}
	caught := make(chan os.Signal, 16)
	signal.Notify(caught, slices.DeleteFunc(wanted, signal.Ignored)...)
	children := make(chan os.Signal, 1) // apart, so that a flood of orphans crowds out no other signal
	signal.Notify(children, unix.SIGCHLD)
	r.whenStarted = append(r.whenStarted, func() { go r.standIn(caught, children, len(caught)) })
	return nil
}

// standIn acts on signals for good. The first few came early: before the launch,
// so that no key can have sent them to the leader.
func (r *run) standIn(caught, children <-chan os.Signal, early int) {
	for {
		select {
		case sig := <-caught:
			r.passOn(sig.(syscall.Signal), early > 0) //nolint:forcetypeassert // os/signal delivers no other type
			early--
		case <-children: // someone may have stopped the supervisor
			r.supervisor.Continue()
		}
	}
}

// passOn ignores failure, which means that the workload has ended.
func (r *run) passOn(sig syscall.Signal, early bool) {
	typed := (sig == unix.SIGINT || sig == unix.SIGQUIT) && !early && r.start.Inheritance.SharedGroup && r.terminal.Foreground()
	switch {
	case sig == unix.SIGTSTP:
		if !r.leaderLives() && r.longWaitAhead() { // a leader decides for itself: see mirror
			signals.Raise(sig)
		}
	case typed:
		// The group has had it, and must not get a second. It is the leader's
		// business if there still is one, and otherwise ends the wait for the rest.
		if !r.leaderLives() {
			_ = r.cmd.Process.Stop()
		}
	case sig == unix.SIGTERM || sig == unix.SIGINT || sig == unix.SIGQUIT || sig == unix.SIGABRT:
		_ = r.stop(lease.Stop{Reason: report.Canceled, Signal: sig})
	default:
		_ = r.cmd.Process.Signal(sig)
	}
}

func (r *run) leaderLives() bool {
	return !errors.Is(r.cmd.Process.Signal(syscall.Signal(0)), os.ErrProcessDone)
}

// longWaitAhead reports whether a wrapper whose leader has gone is worth stopping.
// It is not if the leader has just answered Ctrl-Z by exiting, and left nothing.
func (r *run) longWaitAhead() bool {
	if r.cmd.Leftovers == WaitLeftovers {
		if answer, err := r.ask(lease.Request{Inspect: &lease.Inspect{Members: true}}); err == nil && len(answer.Members) > 0 {
			return true
		}
	}
	if len(r.streams.outputs) == 0 {
		return false
	}
	select {
	case <-r.done:
		return false
	case <-time.After(deliveryPatience): // for a pager, say
		return true
	}
}

// mirror stops the wrapper with its leader, so that the shell sees the job stop.
func (r *run) mirror(sig syscall.Signal) {
	if tree.Suspended(r.leader) { // the news may be stale
		signals.Raise(sig)
	}
}
