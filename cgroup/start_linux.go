package cgroup

import (
	"errors"
	"fmt"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/helper"
	"github.com/contain/contain/internal/sys/procfs"
)

// ErrCannotEnter is matched by the error of a [Group.StartProcess] that failed
// because of the group rather than the program. Being able to create a group
// does not prove that one may enter it.
var ErrCannotEnter = errors.New("cannot enter the cgroup")

// StartProcess is [syscall.ForkExec] for a process that is inside the group
// before the program's first instruction. The caller must wait for it.
//
// The process is normally born there. Where clone3(2) is missing or refused, the
// caller's own executable runs as a helper, is moved, and then becomes the program.
// Do not start a process in a group that is frozen or has been killed.
func (g Group) StartProcess(path string, argv []string, attr *syscall.ProcAttr) (pid int, err error) {
	if attr == nil {
		attr = &syscall.ProcAttr{}
	}
	pid, err = g.cloneInto(path, argv, *attr)
	if err == nil || blamesProgram(err) {
		return pid, err
	}
	if err := unix.Access(g.File("cgroup.procs"), unix.W_OK); err != nil {
		return 0, fmt.Errorf("%w %s: %w", ErrCannotEnter, g, err)
	}
	// One errno covers clone3 and exec alike. Taking them apart settles which failed.
	return helper.Trampoline(path, argv, attr, func(pid int, env []string) ([]string, error) {
		if err := g.Add(pid); err != nil {
			return nil, fmt.Errorf("%w: %w", ErrCannotEnter, err)
		}
		return env, nil
	})
}

// blamesProgram reports whether err would be the same in any group.
func blamesProgram(err error) bool {
	errno, _ := errors.AsType[syscall.Errno](err)
	return errno == unix.ENOEXEC || errno == unix.ETXTBSY || errno == unix.EAGAIN || errno == unix.EMFILE
}

var errStillborn = errors.New("killed at birth")

// stillborn reports whether the child died before exec. Some kernels kill one
// cloned into a group if the parent's own group was ever killed.
var stillborn = func(pid int) bool {
	stat, err := procfs.ReadStat(pid)
	// On some kernels ForkExec returns while a healthy child is still within exec.
	return err == nil && !stat.Execed && stat.Exiting
}

func (g Group) cloneInto(path string, argv []string, attr syscall.ProcAttr) (int, error) {
	dir, err := unix.Open(string(g), unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	defer unix.Close(dir)
	var sys syscall.SysProcAttr
	if attr.Sys != nil {
		sys = *attr.Sys
	}
	sys.UseCgroupFD, sys.CgroupFD = true, dir
	attr.Sys = &sys
	pid, err := syscall.ForkExec(path, argv, &attr)
	if err == nil && stillborn(pid) {
		helper.Reap(pid)
		return 0, errStillborn
	}
	return pid, err
}
