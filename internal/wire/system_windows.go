package wire

import (
	"fmt"
	"syscall"
	"time"
)

// String writes a large code, which is an NTSTATUS, in hexadecimal as package os does.
func (e *Exit) String() string {
	if e.Status.ExitCode >= 1<<16 {
		return fmt.Sprintf("exit status %#x", e.Status.ExitCode)
	}
	return fmt.Sprintf("exit status %d", e.Status.ExitCode)
}

// Times returns the processor time in Usage.
func (e *Exit) Times() (user, system time.Duration) {
	return span(e.Usage.UserTime), span(e.Usage.KernelTime)
}

func span(t syscall.Filetime) time.Duration {
	return time.Duration(int64(t.HighDateTime)<<32|int64(t.LowDateTime)) * 100
}

// A Credential has no use on Windows, which has no helper but the supervisor.
type Credential struct{}
