//go:build unix

package core_test

import (
	"os/exec"
	"syscall"
)

// detachFromTerminal makes a test the same whether or not it is run from a terminal.
func detachFromTerminal(cmd *exec.Cmd) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setsid = true
}
