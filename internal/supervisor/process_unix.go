//go:build unix

package supervisor

import (
	"os"
	"os/signal"
	"runtime"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/descriptor"
	"github.com/contain/contain/internal/lease"
	"github.com/contain/contain/internal/signals"
	"github.com/contain/contain/internal/tree"
)

// process is the supervisor's own standing with the system.
type process struct {
	host        int
	inherited   []int // descriptors that the host left open across exec
	leftSession bool

	terminated chan os.Signal // nil until there is no host to act on SIGTERM
	unshield   func(syscall.Signal)
}

func newProcess() *process {
	// On macOS, catching signals makes a pipe that for an instant looks inherited.
	p := &process{host: os.Getppid(), inherited: descriptor.Inherited()}
	for _, fd := range p.inherited {
		unix.CloseOnExec(fd)
	}
	// These are what is sent to a whole service, or to an outer workload.
	p.unshield = signals.Shield(unix.SIGTERM, unix.SIGINT, unix.SIGHUP, unix.SIGQUIT, unix.SIGABRT)
	return p
}

// standAlone makes SIGTERM a stop request.
func (p *process) standAlone() {
	p.terminated = make(chan os.Signal, 1)
	signal.Notify(p.terminated, unix.SIGTERM)
	p.unshield(unix.SIGTERM)
}

// launch starts the leader with what it would have inherited from the host.
func (p *process) launch(start *lease.Start) (tree.Tree, error) {
	from := start.Inheritance
	defer from.Terminal.Close()
	if from.WorkDir != nil {
		defer from.WorkDir.Close()
		if err := from.WorkDir.Chdir(); err != nil {
			return nil, err
		}
	}
	if from.Terminal != nil {
		start.Sys.Ctty = int(from.Terminal.Fd())
	}
	t, err := tree.Start(start, &syscall.ProcAttr{Dir: start.Dir, Env: start.Env, Files: p.descriptors(start), Sys: start.Sys})
	runtime.KeepAlive(start)
	if err == nil {
		p.withdraw(start)
	}
	return t, err
}

// descriptors lists the leader's. Arranging them between fork and exec
// overwrites the numbers just above the highest, so any inherited one that is
// within reach must be named too. The others pass by themselves.
func (p *process) descriptors(start *lease.Start) []uintptr {
	fds, highest := make([]uintptr, len(start.Files)), len(start.Files)
	for i, file := range start.Files {
		fds[i] = file.Fd() // which is descriptor.Closed for nil
		highest = max(highest, int(fds[i]))
	}
	if start.Inheritance.NoDescriptors {
		return fds
	}
	const helpers = 16 // more than a launch opens for its own use
	for _, fd := range slices.Sorted(slices.Values(p.inherited)) {
		switch {
		case fd < len(start.Files) || slices.Contains(start.Inheritance.Withheld, fd):
		case fd <= highest+len(start.Files)+helpers:
			fds = append(append(fds, slices.Repeat([]uintptr{descriptor.Closed}, fd-len(fds))...), uintptr(fd))
			highest = max(highest, fd)
		default:
			_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETFD, 0) // cannot fail on an open descriptor
		}
	}
	return fds
}

// withdraw lets go of all that was held only for the leader to inherit. A
// failure leaves the supervisor in the way, but working.
func (p *process) withdraw(start *lease.Start) {
	for _, fd := range p.inherited {
		unix.Close(fd)
	}
	p.inherited = nil
	_ = os.Chdir("/")

	if start.Inheritance.LeaveSession {
		_ = unix.Setpgid(0, start.Sys.Pgid) // a group's leader may not leave
	}
	if group, _ := unix.Getpgid(0); group != os.Getpid() {
		_, _ = unix.Setsid()
		p.leftSession = true
	}
}

// reusable reports whether another leader could still join the host's group.
func (p *process) reusable() bool { return !p.leftSession }

func (p *process) continueHost() {
	if os.Getppid() == p.host && p.host > 1 { // PID 1 cannot stop itself
		_ = unix.Kill(p.host, unix.SIGCONT) // it may have died since
	}
}
