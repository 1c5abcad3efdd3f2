//go:build unix

package wire

import (
	"strconv"
	"syscall"
	"time"
)

// String is worded as package os does.
func (e *Exit) String() string {
	switch {
	case e.Status.Exited():
		return "exit status " + strconv.Itoa(e.Status.ExitStatus())
	case e.Status.CoreDump():
		return "signal: " + e.Status.Signal().String() + " (core dumped)"
	default:
		return "signal: " + e.Status.Signal().String()
	}
}

// Times returns the processor time in Usage.
func (e *Exit) Times() (user, system time.Duration) {
	return time.Duration(e.Usage.Utime.Nano()), time.Duration(e.Usage.Stime.Nano())
}

// A Credential is the user as whom a program runs.
type Credential = syscall.Credential
