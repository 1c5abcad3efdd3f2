package helper

import (
	"slices"
	"strconv"
	"syscall"

	"github.com/contain/contain/internal/wire"
)

const role = "contain-trampoline"

func init() { Enter(role, Obey(bounce)) }

func bounce(parent *Parent) error {
	if err := parent.Send(wire.Reply{}); err != nil {
		return err
	}
	order, err := parent.Order()
	if err != nil {
		return err
	}
	return parent.Become(order)
}

// Trampoline is [syscall.ForkExec] with a step between the fork and the exec: the new process first runs
// this executable, and waits. If the step or the exec fails, Trampoline reaps it and returns that error.
func Trampoline(path string, argv []string, attr *syscall.ProcAttr, step TrampolineStep) (int, error) {
	return step.After(syscall.ForkExec)(path, argv, attr)
}

// After is [Trampoline] for a process that spawn starts.
func (step TrampolineStep) After(spawn Spawn) Spawn {
	return func(path string, argv []string, attr *syscall.ProcAttr) (int, error) {
		return step.start(spawn, path, argv, attr)
	}
}

func (step TrampolineStep) start(spawn Spawn, path string, argv []string, attr *syscall.ProcAttr) (int, error) {
	order, sys := wire.Order{Path: path, Argv: argv}, syscall.SysProcAttr{}
	if attr.Sys != nil {
		sys = *attr.Sys
	}
	order.Setctty, order.Ctty, sys.Setctty = sys.Setctty, sys.Ctty, false // the terminal comes with the order
	child, err := Start(role, attr, &sys, spawn)
	if err != nil {
		return 0, err
	}
	defer child.Close()
	// Its runtime comes up first, so that no limit that the step brings can refuse it a thread.
	if _, err = child.Receive(); err != nil {
		err = ErrDied
	} else if order.Env, err = step(child.PID, attr.Env); err == nil {
		_, err = child.Direct(order, attr.Files)
	}
	if err != nil {
		child.Discard()
		return 0, err
	}
	return child.PID, nil
}

// A TrampolineStep acts on the process before it becomes the program, and may change the
// environment that it will have.
type TrampolineStep func(pid int, env []string) ([]string, error)

// AddListenPID is the step for a socket-activated server, which must find its own PID in its environment.
func AddListenPID(pid int, env []string) ([]string, error) {
	return append(slices.Clip(env), "LISTEN_PID="+strconv.Itoa(pid)), nil
}
