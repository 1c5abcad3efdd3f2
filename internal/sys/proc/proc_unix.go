//go:build unix

package proc

import (
	"errors"
	"syscall"
	"time"
)

// ErrUnsettled says that a process is between two programs, so that its
// environment cannot be read yet.
var ErrUnsettled = errors.New("the process is in the middle of an exec")

// Info is one reading of a process.
type Info struct {
	ID
	Parent, Group, Session int

	Name  string
	State State

	// Serial is a number that is never reused, and ParentSerial may outlast the
	// parent. Both are 0 on a system that has none.
	Serial, ParentSerial uint64
}

// An ID names one process, and never its successor.
type ID struct {
	PID   int
	Birth uint64 // in the system's own unit
}

// A State is spelled as in a report. It is empty if the system does not say.
type State string

// The states.
const (
	Running         State = "running"
	Sleeping        State = "sleeping"
	Uninterruptible State = "uninterruptible"
	Stopped         State = "stopped"
	Zombie          State = "zombie" // every thread has exited
)

// Refresh reads the process again. It reports false once the process has been reaped.
func (id ID) Refresh() (Info, bool) {
	now, err := Find(id.PID)
	return now, err == nil && now.ID == id
}

// Alive reports whether the process is there and no zombie.
func (id ID) Alive() bool {
	now, ok := id.Refresh()
	return ok && now.State != Zombie
}

// A Table is the processes that existed at about one moment.
type Table struct {
	PIDs []int
	// Find may read the process only now, and find it gone.
	Find func(pid int) (Info, bool)
}

// Usage is what a process and the children that it has waited for have consumed.
type Usage struct {
	CPU time.Duration
	IO  uint64 // in the system's own unit

	// These are the process's alone. Linux has better ways, and leaves them 0.
	OwnCPU time.Duration
	Memory uint64 // bytes
}

// A Child is the state of a child process. It is zero for one that is running.
type Child struct {
	StopSignal syscall.Signal

	Exited bool
	Status syscall.WaitStatus
	Usage  syscall.Rusage // at least the times
}
