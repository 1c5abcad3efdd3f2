package helper

import (
	"errors"
	"io"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sys/descriptor"
	"github.com/contain/contain/internal/wire"
)

// ErrDied is the error for a helper that ended with nothing to say.
var ErrDied = errors.New("the launch helper died while starting: a limit on processes or memory may be too low")

// A Spawn is [syscall.ForkExec], or the same into a cgroup.
type Spawn = func(path string, argv []string, attr *syscall.ProcAttr) (pid int, err error)

// A Child is a helper that goes on to run a program.
type Child struct {
	*wire.Conn[wire.Order, wire.Reply]
	PID int
}

// Start starts a helper with sys, for a program that is to have attr. The
// program's descriptors above 2 keep their numbers.
func Start(role string, attr *syscall.ProcAttr, sys *syscall.SysProcAttr, spawn Spawn) (*Child, error) {
	pid, socket, err := Fork(role, attr, sys, spawn)
	if err != nil {
		return nil, err
	}
	return &Child{wire.Open[wire.Order, wire.Reply](socket, false), pid}, nil
}

// Fork is Start for a helper with messages of its own. It returns the parent's end of the connection.
func Fork(role string, attr *syscall.ProcAttr, sys *syscall.SysProcAttr, spawn Spawn) (pid, socket int, err error) {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return 0, 0, err
	}
	defer null.Close()
	pair, err := descriptor.SocketPair(unix.SOCK_STREAM)
	if err != nil {
		return 0, 0, err
	}
	defer unix.Close(pair[1])
	files := append([]uintptr{uintptr(pair[1]), null.Fd(), null.Fd()}, attr.Files[min(3, len(attr.Files)):]...)
	pid, err = spawn(self, []string{role}, &syscall.ProcAttr{Dir: attr.Dir, Env: Environ(), Files: files, Sys: sys})
	if err != nil {
		unix.Close(pair[0])
		return 0, 0, err
	}
	return pid, pair[0], nil
}

// Direct sends the order, with the standard streams among files, and returns
// once the program runs. If the helper forked it, forked is its PID as the helper
// sees it. Only a failure to execute the program is a bare [syscall.Errno].
func (c *Child) Direct(order wire.Order, files []uintptr) (forked int, err error) {
	order.Named = max(len(order.Streams), len(files))
	for i, fd := range files[:min(len(order.Streams), len(files))] {
		if fd == descriptor.Closed {
			continue
		}
		if order.Streams[i], err = descriptor.Copy(int(fd), "stream"); err != nil {
			return 0, err
		}
		defer order.Streams[i].Close()
	}
	if err := c.Send(order); err != nil && !wire.Broken(err) {
		return 0, err
	}
	reply, err := c.Receive()
	if reply.Executing {
		// The socket closes on exec, and only a failure has more to say.
		if reply, err = c.Receive(); errors.Is(err, io.EOF) {
			return 0, nil
		}
	}
	switch failure := reply.Failed; {
	case err != nil:
		return 0, ErrDied
	case failure == nil:
		return reply.Forked, nil
	case failure.Stage == wire.Executing && failure.Errno != 0:
		return 0, failure.Errno
	default:
		return 0, errors.New(failure.Text)
	}
}

// Discard kills and reaps the helper.
func (c *Child) Discard() {
	_ = unix.Kill(c.PID, unix.SIGKILL) // an unreaped child: the PID is safe
	Reap(c.PID)
	c.Close()
}

// Reap waits for a child that is known to be dying.
func Reap(pid int) {
	for {
		if _, err := unix.Wait4(pid, nil, unix.WALL, nil); !errors.Is(err, unix.EINTR) {
			return
		}
	}
}
