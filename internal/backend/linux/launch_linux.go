package linux

import (
	"errors"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/cgroup"
	"github.com/contain/contain/internal/backend"
	"github.com/contain/contain/internal/helper"
	"github.com/contain/contain/internal/private"
	"github.com/contain/contain/internal/sandbox/isolate"
	"github.com/contain/contain/internal/sys/account"
	"github.com/contain/contain/internal/wire"
)

// launch starts the leader, in isolation if that was asked for.
func launch(start *wire.Start, attr *syscall.ProcAttr, holder *private.Holder) (child isolate.Launch, err error) {
	plan := start.Isolation.Plan
	done, err := prepareStep(start, attr)
	defer done()
	switch {
	case err != nil, start.Empty && plan == nil:
		return child, err
	case start.Adopt != 0:
		return takeLeader(start)
	}
	if plan == nil {
		if holder == nil { // which does the same
			leave, err := enterForUser(attr)
			if err != nil {
				return child, err
			}
			defer leave()
		}
		child.Leader, err = backend.Execute(start, attr, spawner(start, holder))
		return child, err
	}
	defer plan.Close()
	defer plan.LayerLock().Close()
	// It is the leader that must know its PID, and not the helper that is spawned here.
	plan.ListenPID, start.ListenPID = start.ListenPID, false
	_, err = backend.Execute(start, attr, func(path string, argv []string, attr *syscall.ProcAttr) (_ int, err error) {
		child, err = isolate.Start(plan, path, argv, attr, spawner(start, holder))
		return child.Leader, err
	})
	return child, err
}

// enterForUser has a leader with another user inherit its directory. The first command of a
// workload may have inherited one that is closed to that user, and a restart or a command in the job must start there too.
func enterForUser(attr *syscall.ProcAttr) (leave func(), err error) {
	if attr.Dir == "" || !account.ChoosesUser(attr.Sys) {
		return func() {}, nil
	}
	here, err := unix.Open(".", unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("open the working directory", err)
	}
	if unix.Chdir(attr.Dir) == nil { // on NFS, root may be refused where the user is not
		attr.Dir = ""
	}
	return func() {
		_ = unix.Fchdir(here) // it was in there a moment ago
		unix.Close(here)
	}, nil
}

// spawner returns the way to start a process at the workload's site.
func spawner(start *wire.Start, holder *private.Holder) helper.Spawn {
	leaf := cgroup.Group(start.Site.Leaf)
	spawn := holder.Spawner(leaf)
	if groups := slices.Clip(start.Site.Enter); start.ListenPID || len(groups) > 0 {
		if leaf != "" {
			groups = append(groups, string(leaf))
		}
		spawn = arrive(groups, start.ListenPID).After(holder.Spawner(""))
	}
	return func(path string, argv []string, attr *syscall.ProcAttr) (int, error) {
		pid, err := spawn(path, argv, attr)
		if errors.Is(err, cgroup.ErrCannotEnter) {
			return 0, wire.Fail(wire.Placing, err)
		}
		return pid, err
	}
}

// arrive is the step for a leader that must be moved before it runs, or told its PID.
func arrive(groups []string, listenPID bool) helper.TrampolineStep {
	return func(pid int, env []string) ([]string, error) {
		if err := enter(pid, groups, true); err != nil || !listenPID {
			return env, err
		}
		return helper.AddListenPID(pid, env)
	}
}
