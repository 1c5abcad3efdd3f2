package core_test

import "os/exec"

func detachFromTerminal(*exec.Cmd) {}
