package isolate

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/descriptor"
	"github.com/contain/contain/internal/procfs"
	"github.com/contain/contain/internal/reexec"
	"github.com/contain/contain/internal/trampoline"
	"github.com/contain/contain/subreaper"
)

// A Launch is a workload that has started. Its PIDs are the caller's.
type Launch struct {
	Leader int
	// Init is PID 1 of the namespace, and the caller's child. It exits once it is
	// alone there, and is killed if the caller dies. It is 0 if there is no
	// namespace, and the leader is then the caller's child.
	Init int
	// Changes carries the leader's stops, continuations and exit, and is closed
	// when Init has gone. It must be drained. It is nil if Init is 0.
	Changes <-chan subreaper.Change
}

// A Spawn is [syscall.ForkExec], or the same into a cgroup.
type Spawn = func(path string, argv []string, attr *syscall.ProcAttr) (pid int, err error)

// Start starts a program as plan says. If the program cannot be executed, the
// error is a bare [syscall.Errno]; no other failure matches one. Nothing else in
// the process may reap children until Start returns.
func Start(plan *Plan, path string, argv []string, attr *syscall.ProcAttr, spawn Spawn) (*Launch, error) {
	if path == "" {
		return nil, unix.ENOENT
	}
	if strings.ContainsRune(path+strings.Join(argv, "")+strings.Join(attr.Env, ""), 0) {
		return nil, unix.EINVAL
	}
	type outcome struct {
		launch *Launch
		err    error
	}
	started := make(chan outcome)
	go func() {
		// The init dies with the thread that forked it, so hold that thread until then.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		h, err := startHelper(order{Plan: *plan, Path: path, Argv: argv, Env: attr.Env}, attr, spawn)
		if err != nil {
			started <- outcome{err: err}
			return
		}
		defer h.socket.Close()
		if !plan.PIDNamespace {
			started <- outcome{launch: &Launch{Leader: h.pid}}
			return
		}
		changes := make(chan subreaper.Change, 1)
		started <- outcome{launch: &Launch{Leader: h.leader, Init: h.pid, Changes: changes}}
		h.relay(changes)
	}()
	o := <-started
	return o.launch, o.err
}

// Try sets up the namespaces of plan, runs nothing in them, and reports whether
// that worked. It waits for no child but its own.
func Try(plan *Plan) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	h, err := startHelper(order{Plan: *plan}, &syscall.ProcAttr{}, syscall.ForkExec)
	if err == nil {
		h.discard()
	}
	return err
}

// A helper is the supervisor's handle on the process that does the work.
type helper struct {
	pid    int
	leader int
	socket *os.File
}

func startHelper(o order, attr *syscall.ProcAttr, spawn Spawn) (*helper, error) {
	sys, err := o.divide(attr.Sys)
	if err != nil {
		return nil, err
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, failure("socketpair", err)
	}
	if asked := attr.Sys; o.PIDNamespace && !o.Setsid && asked != nil && asked.Setpgid && asked.Pgid != 0 {
		spawn = fromGroup(asked.Pgid, spawn)
	}
	h := &helper{socket: os.NewFile(uintptr(pair[0]), "isolate")}
	h.pid, err = spawnHelper(attr, sys, pair[1], spawn)
	unix.Close(pair[1])
	if err != nil {
		h.socket.Close()
		return nil, o.explain(err)
	}
	if err := h.direct(o, attr.Files); err != nil {
		h.discard()
		return nil, err
	}
	return h, nil
}

// fromGroup spawns as a member of a process group. The group has no number inside
// a new PID namespace, so the helper, and then the leader, can only inherit it.
func fromGroup(pgid int, spawn Spawn) Spawn {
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
func (o *order) divide(asked *syscall.SysProcAttr) (*syscall.SysProcAttr, error) {
	if asked == nil {
		asked = &syscall.SysProcAttr{}
	}
	if asked.Chroot != "" || asked.Cloneflags|asked.Unshareflags != 0 || len(asked.AmbientCaps) > 0 || asked.Ptrace || asked.Foreground {
		return nil, errors.New("a sandbox or PID namespace cannot be combined with Chroot, Cloneflags, Unshareflags, AmbientCaps, Ptrace or Foreground")
	}
	o.Credential = asked.Credential
	o.Setsid = asked.Setsid || o.Sandbox != nil
	o.Setpgid = !o.Setsid && asked.Setpgid && asked.Pgid == 0
	o.Setctty, o.Ctty = asked.Setctty, asked.Ctty

	sys := &syscall.SysProcAttr{}
	if !o.PIDNamespace {
		return sys, nil
	}
	sys.Cloneflags = unix.CLONE_NEWPID | unix.CLONE_NEWNS
	needed := []uintptr{unix.CAP_SYS_ADMIN}
	if o.Sandbox != nil {
		sys.Cloneflags |= unix.CLONE_NEWIPC
		if o.Sandbox.NetworkNamespace {
			sys.Cloneflags |= unix.CLONE_NEWNET
			needed = append(needed, unix.CAP_NET_ADMIN)
		}
	}
	if o.UserNamespace = !capable(needed); o.UserNamespace {
		uid, gid := os.Geteuid(), os.Getegid()
		sys.Cloneflags |= unix.CLONE_NEWUSER
		sys.UidMappings = []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}}
		sys.GidMappings = []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}}
		sys.AmbientCaps = slices.Concat(needed, []uintptr{unix.CAP_SETPCAP}) // or exec would take them from all but root
	}
	return sys, nil
}

// explain words a failure to spawn the helper, which is never the program's fault.
func (o *order) explain(err error) error {
	errno, bare := err.(syscall.Errno) //nolint:errorlint // a wrapped one is the cgroup's
	switch {
	case !bare:
		return err
	case !o.PIDNamespace:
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

// spawnHelper leaves out the workload's standard streams, which come with the order.
func spawnHelper(attr *syscall.ProcAttr, sys *syscall.SysProcAttr, socket int, spawn Spawn) (int, error) {
	self, err := reexec.Executable()
	if err != nil {
		return 0, err
	}
	null, err := unix.Open(os.DevNull, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, failure("open "+os.DevNull, err)
	}
	defer unix.Close(null)
	files, at := descriptor.ForHelper(uintptr(null), attr.Files, uintptr(socket))
	named := max(3, len(attr.Files))
	argv := []string{role, strconv.Itoa(at), strconv.Itoa(named)}
	return spawn(self, argv, &syscall.ProcAttr{Dir: attr.Dir, Env: reexec.Environ(), Files: files, Sys: sys})
}

// direct sends the order and learns how the start went.
func (h *helper) direct(o order, files []uintptr) error {
	sendErr := o.send(h.socket, files)
	a, err := readAnswer(h.socket)
	if err == nil && a.Kind == executing {
		// The socket closes on exec, and only a failure has more to say.
		if a, err = readAnswer(h.socket); errors.Is(err, io.EOF) {
			return nil
		}
	}
	switch {
	case err != nil && sendErr != nil:
		return failure("directing the isolation helper", sendErr)
	case err != nil:
		return errors.New("the isolation helper died while starting: a limit on processes or memory may be too low")
	case a.Kind == setupFailed:
		text, _ := io.ReadAll(h.socket)
		return errors.New(string(text))
	case a.Kind == execFailed:
		return syscall.Errno(a.Value)
	case o.Path == "":
		return nil
	}
	if h.leader, err = outerPID(h.pid, int(a.Value)); err != nil {
		return err
	}
	if _, err := h.socket.Write([]byte{0}); err != nil { // the init may now reap
		return failure("directing the isolation helper", err)
	}
	return nil
}

// outerPID returns the caller's number for the child of init that is inner inside.
func outerPID(init, inner int) (int, error) {
	for _, pid := range procfs.Children(init) {
		status, _ := procfs.ReadFile("/proc/" + strconv.Itoa(pid) + "/status")
		_, line, _ := bytes.Cut(status, []byte("\nNSpid:"))
		line, _, _ = bytes.Cut(line, []byte("\n"))
		if pids := procfs.Numbers(line); len(pids) > 1 && pids[1] == inner {
			return pid, nil
		}
	}
	return 0, fmt.Errorf("cannot find the leader among the children of its init, process %d", init)
}

func (h *helper) relay(changes chan<- subreaper.Change) {
	defer close(changes)
	ended := false
	for {
		a, err := readAnswer(h.socket)
		if err != nil {
			break
		}
		status := syscall.WaitStatus(a.Value)
		ended = status.Exited() || status.Signaled()
		changes <- subreaper.Change{PID: h.leader, Status: status, Usage: a.Usage}
	}
	if !ended { // the kernel kills a namespace whose init has died
		changes <- subreaper.Change{PID: h.leader, Status: syscall.WaitStatus(unix.SIGKILL)}
	}
}

func (h *helper) discard() {
	_ = unix.Kill(h.pid, unix.SIGKILL) // an unreaped child: the PID is safe
	trampoline.Reap(h.pid)
	h.socket.Close()
}
