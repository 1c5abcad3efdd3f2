package isolate

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/gateway/inside"
	"github.com/contain/contain/internal/helper"
	"github.com/contain/contain/internal/sys/descriptor"
	"github.com/contain/contain/internal/sys/signals"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/subreaper"
)

const role = "contain-init"

// Initialisers run on the main thread, which is the one to restrict.
func init() { helper.Enter(role, helper.Obey(help)) }

// help is the helper's whole life.
func help(parent *helper.Parent) error {
	o, err := parent.Order()
	if err != nil {
		return err
	}
	passed, err := descriptor.Surviving()
	if err != nil {
		return err
	}
	for _, fd := range passed {
		if o.Plan.Sandbox != nil && fd >= o.Named {
			unix.CloseOnExec(fd)
		}
	}
	var covers *coverer
	if o.Plan.PIDNamespace {
		if covers, err = setUpNamespaces(o.Plan.Sandbox); err != nil {
			return err
		}
	}
	if o.UserNamespace && o.Path != "" {
		if err := AdoptSSHConfig(); err != nil {
			return err
		}
	}
	if o.Path == "" && !o.Plan.Empty {
		return parent.Send(wire.Reply{})
	}
	if s := o.Plan.Sandbox; s != nil {
		if err := inside.SetUp(s.Network); err != nil {
			return err
		}
	}
	if err := repin(&o.Plan); err != nil {
		return err
	}
	if err := covers.serve(o.Credential != nil); err != nil {
		return err
	}
	if err := restrict(o, passed); err != nil {
		return err
	}
	if err := serveLayer(o.Plan.Sandbox); err != nil {
		return err
	}
	if o.Plan.PIDNamespace || o.Plan.Empty {
		return runInit(parent, o, passed)
	}
	return parent.Become(o)
}

// runInit forks the leader, and then reaps until the namespace is empty.
func runInit(parent *helper.Parent, o *wire.Order, passed []int) error {
	// If the supervisor died before this, the exchange below fails instead.
	if err := unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL), 0, 0, 0); err != nil {
		return os.NewSyscallError("prctl(PR_SET_PDEATHSIG)", err)
	}
	// This process shares the workload's user and restrictions, but its other
	// threads are free. Only this flag keeps the workload from tracing it.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return os.NewSyscallError("prctl(PR_SET_DUMPABLE)", err)
	}
	signals.DropHandlers() // the kernel discards what a PID 1 does not handle, where Go's handlers would exit
	helper.SetTitle(role)
	if err := prepareSpawner(&o.Plan); err != nil {
		return err
	}

	files := []uintptr{descriptor.Closed, descriptor.Closed, descriptor.Closed}
	for stream, file := range o.Streams {
		if file != nil {
			files[stream] = uintptr(stream)
		}
	}
	sys, err := leaderAttributes(o)
	if err != nil {
		return err
	}
	leader, err := fork(o, &syscall.ProcAttr{Env: o.Env, Files: files, Sys: sys})
	if err != nil {
		return wire.Fail(wire.Executing, err)
	}
	for _, fd := range passed {
		unix.Close(fd) // a reader must see end of file when the workload closes it
	}
	// Stay clear of what is sent to the caller's group, and leave that group as
	// orphaned as it was. This fails only if the init has done it already.
	_, _ = unix.Setsid()

	// The leader must stay unreaped until the supervisor has found it.
	if err := parent.Send(wire.Reply{Forked: leader}); err != nil {
		return err
	}
	if _, err := parent.Receive(); err != nil {
		return err
	}
	report := func(c subreaper.Change) {
		if c.PID != leader {
			return
		}
		_ = parent.Send(wire.Reply{Changed: &wire.Exit{Status: c.Status, Usage: c.Usage}})
		if c.Status.Exited() || c.Status.Signaled() {
			leader = 0 // the number may be used again
		}
	}
	if o.Plan.Spawns {
		return serveSpawner(parent, o.Plan.Empty, report)
	}
	for subreaper.Reap(report) {
		subreaper.Wait()
	}
	return nil
}

func fork(o *wire.Order, attr *syscall.ProcAttr) (int, error) {
	if o.Plan.Empty {
		return 0, nil
	}
	if !o.Plan.ListenPID {
		return syscall.ForkExec(o.Path, o.Argv, attr)
	}
	return helper.Trampoline(o.Path, o.Argv, attr, helper.AddListenPID)
}
