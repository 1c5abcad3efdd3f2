package pidfd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sys/procfs"
)

// pollInterval is how often Wait looks at a process that has no pidfd.
const pollInterval = 50 * time.Millisecond

// A Process is a handle to one process. Its methods may be called
// concurrently, Close aside.
type Process struct {
	pid     int
	fd      int
	procDir bool // fd is /proc/PID, not a pidfd
}

// Open returns a handle to the process that pid names now. The error matches
// [os.ErrProcessDone] if there is none.
//
// Unless pid is an unreaped child of the caller it may already name a
// successor: open it, check that it is the process you mean, and only then signal.
func Open(pid int) (*Process, error) {
	if pid <= 0 {
		return nil, fmt.Errorf("pidfd: invalid process ID %d", pid)
	}
	p := &Process{pid: pid}
	var err error
	if p.fd, err = unix.PidfdOpen(pid, 0); unavailable(err) {
		p.procDir = true
		p.fd, err = unix.Open("/proc/"+strconv.Itoa(pid), unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	}
	if err != nil {
		return nil, p.fail("open", err)
	}
	return p, nil
}

// Signal sends sig to the process. The error matches [os.ErrProcessDone] if it
// has been reaped.
func (p *Process) Signal(sig syscall.Signal) error {
	err := unix.PidfdSendSignal(p.fd, sig, nil, 0)
	// A real denial also comes here, and kill(2) then repeats it.
	if unavailable(err) {
		if p.Exited() {
			return p.fail("signal", unix.ESRCH)
		}
		err = unix.Kill(p.pid, sig)
	}
	return p.fail("signal", err)
}

// Exited reports whether every thread of the process has exited. A zombie has.
func (p *Process) Exited() bool {
	if p.procDir {
		data, err := procfs.ReadFile("/proc/self/fd/" + strconv.Itoa(p.fd) + "/stat")
		if err != nil {
			return gone(err)
		}
		stat, err := procfs.ParseStat(data)
		return err == nil && !stat.Alive()
	}
	for {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(p.fd), Events: unix.POLLIN}}, 0)
		if !errors.Is(err, unix.EINTR) {
			return n > 0
		}
	}
}

// Wait blocks until the process has exited or ctx is done. It does not reap,
// and the process need not be a child.
func (p *Process) Wait(ctx context.Context) error {
	if p.procDir {
		return p.poll(ctx)
	}
	// A copy of its own lets the runtime's poller do the waiting.
	fd, err := unix.FcntlInt(uintptr(p.fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return p.fail("wait for", err)
	}
	_ = unix.SetNonblock(fd, true) // cannot fail on a valid descriptor
	file := os.NewFile(uintptr(fd), "pidfd")
	defer file.Close()
	return procfs.Await(ctx, file, func() (bool, error) { return p.Exited(), nil })
}

func (p *Process) poll(ctx context.Context) error {
	for !p.Exited() {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pollInterval):
		}
	}
	return nil
}

// Close releases the handle. It does nothing to the process.
func (p *Process) Close() error {
	fd := p.fd
	p.fd = -1
	return p.fail("close", unix.Close(fd))
}

func (p *Process) fail(op string, err error) error {
	if err == nil {
		return nil
	}
	if gone(err) {
		err = os.ErrProcessDone
	}
	return fmt.Errorf("pidfd: %s process %d: %w", op, p.pid, err)
}

func gone(err error) bool {
	return errors.Is(err, unix.ESRCH) || errors.Is(err, unix.ENOENT)
}

// unavailable reports whether err is how old kernels and seccomp filters refuse a call.
func unavailable(err error) bool {
	return errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EPERM) || errors.Is(err, unix.EACCES)
}
