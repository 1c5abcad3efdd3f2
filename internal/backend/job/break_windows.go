package job

import (
	"os"
	"slices"
	"time"

	"golang.org/x/sys/windows"

	"github.com/contain/contain/internal/sys/console"
)

// sendBreak sends CTRL_BREAK to the members that it can reach, and to no stranger.
func (t *jobTree) sendBreak() {
	if group, ok := t.breakGroup(); ok {
		_ = console.Break(group)
		if t.flags&console.Private != 0 {
			t.workers.Go(t.leaveConsole)
		}
	}
}

// leaveConsole leaves the members' console once they have. Its host is a member
// too, and would last until the kill. Leaving at once could let the CTRL_BREAK
// find this process without its shield.
func (t *jobTree) leaveConsole() {
	const interval = 50 * time.Millisecond
	for over := false; !over; {
		select {
		case <-t.closed:
			return
		case <-time.After(interval):
			over = len(console.Processes()) <= 1
		}
	}
	console.Leave()
	_ = console.Shield() // no event can come now but one that is under way
}

// breakGroup picks a process group. It never picks one whose leader has left the
// console, because Windows would then signal everyone on it.
func (t *jobTree) breakGroup() (group int, ok bool) {
	switch {
	case t.flags&console.Private != 0:
		return 0, t.joinConsole()
	case t.flags&windows.CREATE_NEW_PROCESS_GROUP != 0:
		return t.leader.PID, slices.Contains(console.Processes(), t.leader.PID)
	default:
		return os.Getpid(), console.Attached()
	}
}

// joinConsole puts this process on a console that has only members on it.
func (t *jobTree) joinConsole() bool {
	members, _ := t.job.PIDs()
	stranger := func(pid int) bool { return pid != os.Getpid() && !slices.Contains(members, pid) }
	for _, pid := range slices.Concat([]int{t.leader.PID}, members) {
		if console.Join(pid) != nil {
			continue
		}
		members, _ = t.job.PIDs()
		if on := console.Processes(); len(on) > 0 && !slices.ContainsFunc(on, stranger) && console.Shield() == nil {
			return true
		}
		console.Leave()
	}
	return false
}
