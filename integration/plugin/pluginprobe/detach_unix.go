//go:build unix

package main

import (
	"os/exec"
	"syscall"
)

func detached(cmd *exec.Cmd) *exec.Cmd {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd
}
