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

// behind has contain started by another program, which is given its command line.
func (r *run) behind(words ...string) *run {
	r.cmd.Args = append(words, r.cmd.Args...)
	r.cmd.Path, r.cmd.Err = exec.LookPath(words[0])
	return r
}
