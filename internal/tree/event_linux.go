package tree

import (
	"syscall"

	"github.com/contain/contain/internal/lease"
)

// leaderEvent translates what wait4(2) said about the leader.
func leaderEvent(status syscall.WaitStatus, usage syscall.Rusage) Event {
	switch {
	case status.Exited() || status.Signaled():
		return Event{Exited: &lease.Exit{Status: status, Usage: usage}}
	case status.Stopped():
		return Event{Suspended: status.StopSignal()}
	default:
		return Event{Resumed: true}
	}
}
