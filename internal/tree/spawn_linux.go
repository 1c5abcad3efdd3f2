package tree

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/contain/contain/cgroup"
	"github.com/contain/contain/internal/lease"
	"github.com/contain/contain/internal/trampoline"
)

// spawner returns the way to start a process at the workload's site.
func spawner(start *lease.Start) spawnFunc {
	spawn, leaf := syscall.ForkExec, cgroup.Group(start.Site.Leaf)
	if start.Service.ListenPID {
		spawn = listener(leaf)
	} else if leaf != "" {
		spawn = leaf.StartProcess
	}
	return func(path string, argv []string, attr *syscall.ProcAttr) (int, error) {
		pid, err := spawn(path, argv, attr)
		if errors.Is(err, cgroup.ErrCannotEnter) {
			return 0, lease.Fail(lease.Placing, err)
		}
		return pid, err
	}
}

// listener starts a socket-activated server.
func listener(leaf cgroup.Group) spawnFunc {
	step := func(pid int, env []string) ([]string, error) {
		if leaf != "" {
			if err := leaf.Add(pid); err != nil {
				return nil, fmt.Errorf("%w: %w", cgroup.ErrCannotEnter, err)
			}
		}
		return trampoline.AddListenPID(pid, env)
	}
	return func(path string, argv []string, attr *syscall.ProcAttr) (int, error) {
		return trampoline.Start(path, argv, attr, step)
	}
}
