package subreaper

import (
	"errors"
	"iter"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sys/proc"
	"github.com/contain/contain/internal/sys/procfs"
)

// Enable makes the calling process the parent of each descendant whose own
// parent exits. It fails unless /proc shows the caller's PID namespace, because
// descendants are found there.
func Enable() error {
	if err := procfs.Check(); err != nil {
		return err
	}
	return os.NewSyscallError("prctl(PR_SET_CHILD_SUBREAPER)", unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
}

// A Process is a descendant as it was when listed.
type Process struct {
	PID    int
	Parent int
	Name   string // chosen by the process: untrusted text

	start uint64
}

// Signal sends sig to the process that was listed, and never to a successor
// with its PID. The error matches [os.ErrProcessDone] if it has gone.
func (p Process) Signal(sig syscall.Signal) error {
	return proc.ID{PID: p.PID, Birth: p.start}.Signal(sig)
}

// Descendants yields the caller's living descendants, parents first. The cost
// depends on their number alone, unless the kernel was built without
// CONFIG_PROC_CHILDREN. Processes that fork meanwhile, or that /proc hides, can
// be missed; only [Reap] can tell that none is left.
func Descendants() iter.Seq[Process] {
	return func(yield func(Process) bool) {
		for s := range procfs.Descendants(os.Getpid()) {
			if s.Alive() && !s.Hidden && !yield(Process{PID: s.PID, Parent: s.Parent, Name: s.Name, start: s.Start}) {
				return
			}
		}
	}
}

// A Change is a child's exit, stop or continuation.
type Change struct {
	PID    int
	Status syscall.WaitStatus
	Usage  syscall.Rusage // of the child and of the descendants it waited for
}

// Reap passes each pending change to report, without blocking, and returns
// whether any child remains. When none does, no descendant does.
func Reap(report func(Change)) (remaining bool) {
	for {
		var c Change
		var err error
		c.PID, err = syscall.Wait4(-1, &c.Status, unix.WNOHANG|unix.WUNTRACED|unix.WCONTINUED|unix.WALL, &c.Usage)
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil: // ECHILD is the only other answer to these arguments
			return false
		case c.PID == 0:
			return true
		default:
			report(c)
		}
	}
}

// Wait blocks until [Reap] has something to report or no child remains. It
// reaps nothing, so it may run beside the goroutine that does.
func Wait() {
	const options = unix.WEXITED | unix.WSTOPPED | unix.WCONTINUED | unix.WNOWAIT | unix.WALL
	var info unix.Siginfo
	for {
		if err := unix.Waitid(unix.P_ALL, 0, &info, options, nil); !errors.Is(err, unix.EINTR) {
			return
		}
	}
}
