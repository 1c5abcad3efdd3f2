package supervisor

import (
	"errors"
	"os"
	"syscall"

	"github.com/contain/contain/internal/state/registry"
)

// No workload has a terminal of its own here.

func (*workload) isTerminal(*os.File) bool           { return false }
func (*workload) hangUp(*os.File)                    {}
func (*workload) overrideStop(syscall.Signal)        {}
func (*workload) useTerminal(registry.Request) error { return errors.ErrUnsupported }
