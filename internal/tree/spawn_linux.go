package tree

import (
	"errors"
	"syscall"

	"github.com/contain/contain/cgroup"
	"github.com/contain/contain/internal/lease"
)

// A spawnFunc has the meaning of [syscall.ForkExec].
type spawnFunc = func(path string, argv []string, attr *syscall.ProcAttr) (pid int, err error)

// spawner returns the way to start a process at the workload's site.
func spawner(start *lease.Start) spawnFunc {
	spawn := syscall.ForkExec
	if start.Site.Leaf != "" {
		spawn = cgroup.Group(start.Site.Leaf).StartProcess
	}
	return func(path string, argv []string, attr *syscall.ProcAttr) (int, error) {
		pid, err := spawn(path, argv, attr)
		if errors.Is(err, cgroup.ErrCannotEnter) {
			return 0, lease.Fail(lease.Placing, err)
		}
		return pid, err
	}
}
