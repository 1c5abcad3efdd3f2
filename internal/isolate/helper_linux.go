package isolate

import (
	"errors"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/descriptor"
	"github.com/contain/contain/internal/reexec"
	"github.com/contain/contain/internal/signals"
	"github.com/contain/contain/internal/trampoline"
	"github.com/contain/contain/subreaper"
)

// role's arguments are the socket's number, and how many descriptors were named.
const role = "contain-init"

func init() {
	if !reexec.Called(role) || len(os.Args) != 3 {
		return
	}
	// Initialisers run on the main thread, which is the one to restrict.
	fd, _ := strconv.Atoi(os.Args[1])
	named, _ := strconv.Atoi(os.Args[2])
	unix.CloseOnExec(fd)
	socket := os.NewFile(uintptr(fd), "isolate")
	if err := help(socket, named); err != nil {
		_ = answer{Kind: setupFailed}.write(socket)
		_, _ = socket.WriteString(err.Error())
		unix.Exit(125)
	}
	unix.Exit(0)
}

// help is the helper's whole life.
func help(socket *os.File, named int) error {
	o, err := receive(socket)
	if err != nil {
		return err
	}
	passed, err := passedDescriptors()
	if err != nil {
		return err
	}
	if o.Sandbox != nil {
		for _, fd := range passed {
			if fd >= named {
				unix.CloseOnExec(fd)
			}
		}
	}
	if o.PIDNamespace {
		if err := furnish(o.Sandbox); err != nil {
			return err
		}
	}
	if o.Path == "" {
		return answer{Kind: forked}.write(socket)
	}
	if err := o.repin(); err != nil {
		return err
	}
	if err := o.restrict(passed); err != nil {
		return err
	}
	if o.PIDNamespace {
		return o.runInit(socket, passed)
	}
	return o.become(socket)
}

// passedDescriptors lists the descriptors that would survive exec.
func passedDescriptors() ([]int, error) {
	dir, err := unix.Open("/proc/self/fd", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: "/proc/self/fd", Err: err}
	}
	listing := os.NewFile(uintptr(dir), "/proc/self/fd")
	defer listing.Close()
	names, err := listing.Readdirnames(0)
	var passed []int
	for _, name := range names {
		if fd, err := strconv.Atoi(name); err == nil && descriptor.Inheritable(fd) {
			passed = append(passed, fd)
		}
	}
	return passed, err
}

// become replaces the helper with the leader.
func (o *order) become(socket *os.File) error {
	if _, err := unix.Setsid(); err != nil {
		return os.NewSyscallError("setsid", err)
	}
	if o.Setctty {
		if err := unix.IoctlSetInt(o.Ctty, unix.TIOCSCTTY, 0); err != nil {
			return os.NewSyscallError("ioctl(TIOCSCTTY)", err)
		}
	}
	if err := (answer{Kind: executing}).write(socket); err != nil {
		return err
	}
	return blameProgram(socket, syscall.Exec(o.Path, o.Argv, o.Env))
}

func blameProgram(socket *os.File, err error) error {
	errno, ok := errors.AsType[syscall.Errno](err)
	if !ok {
		return err
	}
	return answer{Kind: execFailed, Value: uint32(errno)}.write(socket)
}

// runInit forks the leader, and then reaps until the namespace is empty.
func (o *order) runInit(socket *os.File, passed []int) error {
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
	reexec.SetTitle(role)

	files := []uintptr{descriptor.Closed, descriptor.Closed, descriptor.Closed}
	for stream, open := range o.Streams {
		if open {
			files[stream] = uintptr(stream)
		}
	}
	leader, err := o.fork(&syscall.ProcAttr{
		Env: o.Env, Files: files,
		Sys: &syscall.SysProcAttr{Setsid: o.Setsid, Setpgid: o.Setpgid, Setctty: o.Setctty, Ctty: o.Ctty},
	})
	if err != nil {
		return blameProgram(socket, err)
	}
	for _, fd := range passed {
		unix.Close(fd) // a reader must see end of file when the workload closes it
	}
	// Stay clear of what is sent to the caller's group, and leave that group as
	// orphaned as it was. The init leads no group, so this cannot fail.
	_, _ = unix.Setsid()

	// The leader must stay unreaped until the supervisor has found it.
	if err := (answer{Kind: forked, Value: uint32(leader)}).write(socket); err != nil {
		return err
	}
	if _, err := socket.Read(make([]byte, 1)); err != nil {
		return err
	}
	report := func(c subreaper.Change) {
		if c.PID != leader {
			return
		}
		_ = answer{Kind: changed, Value: uint32(c.Status), Usage: c.Usage}.write(socket)
		if c.Status.Exited() || c.Status.Signaled() {
			leader = 0 // the number may be used again
		}
	}
	for subreaper.Reap(report) {
		subreaper.Wait()
	}
	return nil
}

func (o *order) fork(attr *syscall.ProcAttr) (int, error) {
	if !o.ListenPID {
		return syscall.ForkExec(o.Path, o.Argv, attr)
	}
	return trampoline.Start(o.Path, o.Argv, attr, trampoline.AddListenPID)
}
