//go:build unix

package wrapper

import (
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sys/proc"
	"github.com/contain/contain/internal/sys/signals"
	"github.com/contain/contain/internal/sys/terminal"
)

// A leader that was asked to stop is looked at ever more rarely, until it is taken to have declined.
const firstLook, lastLook = time.Millisecond, 4 * time.Second

// A job makes the wrapper and its workload stop and continue as one. The leader
// decides: it gets the signal, and if it stops, so does the wrapper.
type job struct {
	*Wrapper
	asked   syscall.Signal // that was passed on, until the leader stops or declines
	stopped bool           // by the wrapper, which is to continue it
	look    <-chan time.Time
	pause   time.Duration
}

// Mirror stops the wrapper with its leader, so that the shell sees the job stop.
func (w *Wrapper) Mirror(sig syscall.Signal) {
	if !w.plan.Inheritance.SharedGroup {
		select {
		case w.suspended <- sig:
		default: // the news is there already
		}
	} else if w.leaderIsStopped(true) {
		signals.Raise(sig)
	}
}

// leaderIsStopped is needed because news may be stale. If the leader is hidden, the news is all there is to go by.
func (w *Wrapper) leaderIsStopped(ifHidden bool) bool {
	leader := w.workload.Leader()
	now, seen := (proc.ID{PID: leader.PID, Birth: leader.Birth}).Refresh()
	return now.State == proc.Stopped || (!seen && ifHidden && unix.Kill(leader.PID, 0) == nil)
}

// suspend follows SIGTSTP, SIGTTIN or SIGTTOU.
func (j *job) suspend(sig syscall.Signal) {
	switch {
	case !j.leaderLives():
		if j.workload.Lasts() { // one that has answered by exiting leaves nothing to stop for
			j.stop(sig)
		}
	case j.plan.Inheritance.SharedGroup: // the leader has had it too
	case j.leaderIsStopped(false):
		j.stop(sig)
	case sig == unix.SIGTSTP && j.pty.Foreground():
		j.pty.Interrupt(sig)
		j.expect(sig)
	case (j.plan.Sys.Setsid && j.pty == nil) || (sig != unix.SIGTSTP && (len(j.plan.Relayed) > 0 && terminal.HasControlling())):
		// The kernel discards these signals for a group that leads its session. And
		// a relay's use of the terminal from the background fails until the wrapper stops.
		j.signalGroup(unix.SIGSTOP)
		j.stop(sig)
	default:
		j.signalGroup(sig)
		j.expect(sig)
	}
}

func (j *job) expect(sig syscall.Signal) {
	j.asked, j.stopped, j.pause, j.look = sig, true, firstLook, time.After(firstLook)
}

func (j *job) lookAgain() {
	if j.leaderIsStopped(false) {
		j.stop(j.asked)
	} else if j.pause *= 2; j.pause < lastLook {
		j.look = time.After(j.pause)
	} else {
		j.asked = 0
	}
}

// leaderStopped follows the news that a leader on a terminal of its own has stopped.
func (j *job) leaderStopped(sig syscall.Signal) {
	switch {
	case !j.leaderIsStopped(true):
	case j.asked != 0:
		j.stop(j.asked)
	case !j.pty.Typed():
		if sig != unix.SIGSTOP && !j.stopped { // no shell is there to continue it
			j.signalGroup(unix.SIGCONT)
		}
	case j.pty.Lend() && j.pty.Foreground():
		// The key reached only the workload, and a shell waits for the whole job. This process hears it too.
		j.expect(unix.SIGTSTP)
		j.look = time.After(lastLook)
		_ = unix.Kill(0, unix.SIGTSTP)
	default:
		j.stop(sig)
	}
}

// stop stops the wrapper, and returns when that has been continued.
func (j *job) stop(sig syscall.Signal) {
	j.asked, j.look, j.stopped = 0, nil, !j.plan.Inheritance.SharedGroup
	if !terminal.HasControlling() {
		// The kernel may discard any other, and leave the workload stopped alone. SIGCONT will follow.
		if os.Getpid() != 1 {
			signals.Raise(unix.SIGSTOP)
		}
		return
	}
	j.pty.Lend()
	signals.Raise(sig) // which has no effect if no shell could continue the job
	j.pty.Reclaim()
	j.continued()
}

// continued follows SIGCONT. Under a terminal, most of those are for the wrapper alone.
func (j *job) continued() {
	if j.stopped || (j.pty == nil && !terminal.HasControlling()) {
		j.signalGroup(unix.SIGCONT)
	}
	j.asked, j.look, j.stopped = 0, nil, false
}

// signalGroup signals the leader's process group, or the leader alone if it leads none.
func (j *job) signalGroup(sig syscall.Signal) {
	// While the leader lives, no other group can have its number.
	if pid := j.workload.Leader().PID; pid <= 1 || !j.leaderLives() || unix.Kill(-pid, sig) != nil {
		_ = j.workload.Signal(sig) // it may have ended
	}
}
