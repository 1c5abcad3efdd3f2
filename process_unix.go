//go:build unix

package contain

import (
	"strconv"
	"syscall"
	"time"
)

func describeStatus(status syscall.WaitStatus) string {
	switch {
	case status.Exited():
		return "exit status " + strconv.Itoa(status.ExitStatus())
	case status.CoreDump():
		return "signal: " + status.Signal().String() + " (core dumped)"
	default:
		return "signal: " + status.Signal().String()
	}
}

func userTime(usage *syscall.Rusage) time.Duration   { return time.Duration(usage.Utime.Nano()) }
func systemTime(usage *syscall.Rusage) time.Duration { return time.Duration(usage.Stime.Nano()) }
