//go:build unix

package testbed

import (
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"testing"
)

// Nobody is the user and group as which root runs an unprivileged command.
const Nobody = 65534

// Unprivileged has cmd run as an ordinary user, which the caller may already be.
func Unprivileged(cmd *exec.Cmd) *exec.Cmd {
	if os.Geteuid() != 0 {
		return cmd
	}
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Credential = &syscall.Credential{Uid: Nobody, Gid: Nobody}
	if cmd.Dir == "" {
		cmd.Dir = "/"
	}
	return cmd
}

// NeedRoot skips a test that an ordinary user cannot run.
func NeedRoot(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 && runtime.GOOS != "linux" {
		t.Skip("needs root, which CI has only on Linux")
	} else if os.Geteuid() != 0 {
		Skip(t, "needs root")
	}
}
