package isolate

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/gateway/inside"
	"github.com/contain/contain/internal/helper"
	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/subreaper"
)

// A Launch is a workload that has started. Its PIDs are the caller's.
type Launch struct {
	Leader int
	// Init is PID 1 of the namespace, and the caller's child. It exits once it is
	// alone there, and is killed if the caller dies. It is 0 if there is no
	// namespace, and the leader is then the caller's child. An empty plan always has one.
	Init int
	// Changes carries the leader's stops, continuations and exit, and is closed
	// when Init has gone. It must be drained. It is nil if Init is 0.
	Changes <-chan subreaper.Change
	// Spawner is the way in, if the plan asked for one. It is nil if Init is 0.
	Spawner *Spawner
}

// Start starts a program as plan says. If the program cannot be executed, the
// error is a bare [syscall.Errno]; no other failure matches one. Nothing else in
// the process may reap children until Start returns.
func Start(plan *wire.Plan, path string, argv []string, attr *syscall.ProcAttr, spawn helper.Spawn) (launch Launch, err error) {
	if path == "" && !plan.Empty {
		return launch, unix.ENOENT
	}
	started := make(chan struct{})
	go func() {
		// The init dies with the thread that forked it, so hold that thread until then.
		runtime.LockOSThread()
		if !enterAppArmor(plan) {
			defer runtime.UnlockOSThread()
		}
		var child *helper.Child
		if child, launch.Leader, err = start(wire.Order{Plan: *plan, Path: path, Argv: argv, Env: attr.Env}, attr, spawn); err != nil {
			close(started)
			return
		}
		defer child.Close()
		if !plan.PIDNamespace && !plan.Empty {
			close(started)
			return
		}
		changes, leader := make(chan subreaper.Change, 1), launch.Leader
		spawner := newSpawner(child, plan)
		launch.Init, launch.Changes, launch.Spawner = child.PID, changes, spawner
		close(started)
		relay(spawner, leader, changes)
	}()
	<-started
	return launch, err
}

// Try sets up the namespaces of plan, runs nothing in them, and reports whether
// that worked. It waits for no child but its own.
func Try(plan *wire.Plan) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		if !enterAppArmor(plan) {
			defer runtime.UnlockOSThread()
		}
		child, _, err := start(wire.Order{Plan: *plan}, &syscall.ProcAttr{}, syscall.ForkExec)
		if err == nil {
			child.Discard()
		}
		result <- err
	}()
	return <-result
}

// enterAppArmor moves the calling thread to the AppArmor profile that the .deb loads, in which it may
// make a user namespace. It reports whether it did: the thread must then end with its goroutine.
func enterAppArmor(plan *wire.Plan) bool {
	const attribute = "/proc/thread-self/attr/apparmor/current"
	if !plan.PIDNamespace || os.Geteuid() == 0 || unix.Access("/etc/apparmor.d/contain-sandbox", unix.F_OK) != nil {
		return false
	}
	if label, _ := procfs.ReadFile(attribute); string(label) != "unconfined\n" {
		return false
	}
	// The profile lets only these become the init.
	self, _ := os.Readlink("/proc/self/exe")
	if self = strings.TrimSuffix(self, " (deleted)"); self != "/usr/bin/contain" && self != "/usr/bin/contain-mcp" {
		return false
	}
	fd, err := unix.Open(attribute, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	_, err = unix.Write(fd, []byte("changeprofile contain-sandbox"))
	return err == nil
}

func start(o wire.Order, attr *syscall.ProcAttr, spawn helper.Spawn) (child *helper.Child, leader int, err error) {
	sys, err := divide(&o, attr.Sys)
	if err != nil {
		return nil, 0, err
	}
	if asked := attr.Sys; o.Plan.PIDNamespace && !o.Setsid && asked != nil && asked.Setpgid && asked.Pgid != 0 {
		spawn = fromGroup(asked.Pgid, spawn)
	}
	if child, err = helper.Start(role, attr, sys, spawn); err != nil {
		return nil, 0, explain(&o, err)
	}
	inner, err := child.Direct(o, attr.Files)
	if leader = child.PID; err == nil && (inner != 0 || o.Plan.Empty) {
		if leader = 0; inner != 0 {
			leader, err = OuterPID(child.PID, inner)
		}
		if err == nil && child.Send(wire.Order{}) != nil { // the init may now reap
			err = helper.ErrDied
		}
	}
	if err != nil {
		child.Discard()
	}
	return child, leader, err
}

func relay(init *Spawner, leader int, changes chan<- subreaper.Change) {
	defer close(changes)
	ended := false
	for change := init.nextChange(); change != nil; change = init.nextChange() {
		status := change.Status
		ended = status.Exited() || status.Signaled()
		changes <- subreaper.Change{PID: leader, Status: status, Usage: change.Usage}
	}
	if !ended { // the kernel kills a namespace whose init has died
		changes <- subreaper.Change{PID: leader, Status: syscall.WaitStatus(unix.SIGKILL)}
	}
}

// fromGroup spawns as a member of a process group. The group has no number inside
// a new PID namespace, so the helper, and then the leader, can only inherit it.
func fromGroup(pgid int, spawn helper.Spawn) helper.Spawn {
	return func(path string, argv []string, attr *syscall.ProcAttr) (int, error) {
		own, _ := unix.Getpgid(0)
		if err := unix.Setpgid(0, pgid); err != nil {
			return 0, failure("joining process group "+strconv.Itoa(pgid), err)
		}
		defer unix.Setpgid(0, own) //nolint:errcheck // a process may always return to the group that it led
		return spawn(path, argv, attr)
	}
}

// divide returns the attributes that the helper is born with, and notes in the
// order those that are the leader's.
func divide(o *wire.Order, asked *syscall.SysProcAttr) (*syscall.SysProcAttr, error) {
	if asked == nil {
		asked = &syscall.SysProcAttr{}
	}
	if asked.Chroot != "" || asked.Cloneflags|asked.Unshareflags != 0 || len(asked.AmbientCaps) > 0 || asked.Ptrace || (asked.Foreground && o.Plan.PIDNamespace) {
		return nil, errors.New("a sandbox or PID namespace cannot be combined with Chroot, Cloneflags, Unshareflags, AmbientCaps, Ptrace or Foreground")
	}
	o.Credential = asked.Credential
	o.Setsid = asked.Setsid || o.Plan.Sandbox != nil
	o.Setpgid = !o.Setsid && asked.Setpgid && asked.Pgid == 0
	o.Setctty, o.Ctty = asked.Setctty, asked.Ctty

	sys := &syscall.SysProcAttr{}
	if asked.Foreground { // of a terminal whose session the supervisor leads: the host has refused any other
		o.Setsid, sys.Foreground, sys.Ctty = false, true, asked.Ctty
	}
	if !o.Plan.PIDNamespace {
		return sys, nil
	}
	sys.Cloneflags = unix.CLONE_NEWPID | unix.CLONE_NEWNS
	needed := []uintptr{unix.CAP_SYS_ADMIN}
	if o.Plan.Sandbox != nil {
		sys.Cloneflags |= unix.CLONE_NEWIPC
		needed = append(needed, layerCapabilities(o.Plan.Sandbox)...)
		if o.Plan.Sandbox.NetworkNamespace {
			sys.Cloneflags |= unix.CLONE_NEWNET
			needed = slices.Concat(needed, []uintptr{unix.CAP_NET_ADMIN}, inside.Capabilities(o.Plan.Sandbox.Network))
		}
	}
	if o.UserNamespace = !capable(needed); o.UserNamespace {
		uids, gids := []uint32{uint32(os.Geteuid())}, []uint32{uint32(os.Getegid())}
		if c := o.Credential; c != nil && os.Geteuid() == 0 { // as in a container, where root may change its user but not mount
			uids, gids = append(uids, c.Uid), slices.Concat(gids, []uint32{c.Gid}, c.Groups)
			sys.GidMappingsEnableSetgroups = !c.NoSetGroups
		}
		sys.Cloneflags |= unix.CLONE_NEWUSER
		sys.UidMappings, sys.GidMappings = unchanged(uids), unchanged(gids)
		sys.AmbientCaps = slices.Concat(needed, []uintptr{unix.CAP_SETPCAP}) // or exec would take them from all but root
	}
	return sys, nil
}

// unchanged maps each ID to itself.
func unchanged(ids []uint32) (mappings []syscall.SysProcIDMap) {
	slices.Sort(ids)
	for _, id := range slices.Compact(ids) {
		mappings = append(mappings, syscall.SysProcIDMap{ContainerID: int(id), HostID: int(id), Size: 1})
	}
	return mappings
}

// explain words a failure to spawn the helper, which is never the program's fault.
func explain(o *wire.Order, err error) error {
	errno, bare := err.(syscall.Errno) //nolint:errorlint // a wrapped one is the cgroup's
	switch {
	case !bare:
		return err
	case !o.Plan.PIDNamespace:
		return failure("starting the sandbox's helper", errno)
	case errno == unix.ENOSPC:
		return errors.New("cannot create namespaces: a limit in /proc/sys/user is zero or used up")
	case o.UserNamespace:
		return failure("cannot create a user namespace", errno)
	}
	return failure("cannot create namespaces", errno)
}

// failure hides err's type, so that it is not taken for a failure of exec.
func failure(what string, err error) error { return errors.New(what + ": " + err.Error()) }

// OuterPID returns the caller's number for the child of init, or of another process
// in its namespace, that is inner inside.
func OuterPID(init, inner int) (int, error) {
	for _, pid := range slices.Backward(procfs.Children(init)) { // it is the newest
		if pids := procfs.Numbers(procfs.Status(pid, "NSpid")); len(pids) > 1 && pids[1] == inner {
			return pid, nil
		}
	}
	return 0, fmt.Errorf("cannot find the leader among the children of its init, process %d", init)
}
