package supervisor

import (
	"os"
	"syscall"
)

// No workload has a terminal of its own here.

func (*workload) isTerminal(*os.File) bool    { return false }
func (*workload) hangUp(*os.File)             {}
func (*workload) overrideStop(syscall.Signal) {}
