package contain

import (
	"fmt"
	"syscall"
	"time"
)

// describeStatus writes a large code, which is an NTSTATUS, in hexadecimal as package os does.
func describeStatus(status syscall.WaitStatus) string {
	if status.ExitCode >= 1<<16 {
		return fmt.Sprintf("exit status %#x", status.ExitCode)
	}
	return fmt.Sprintf("exit status %d", status.ExitCode)
}

func userTime(usage *syscall.Rusage) time.Duration   { return span(usage.UserTime) }
func systemTime(usage *syscall.Rusage) time.Duration { return span(usage.KernelTime) }

func span(t syscall.Filetime) time.Duration {
	return time.Duration(int64(t.HighDateTime)<<32|int64(t.LowDateTime)) * 100
}
