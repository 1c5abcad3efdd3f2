//go:build unix

package supervisor

import (
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/descriptor"
	"github.com/contain/contain/internal/lease"
	"github.com/contain/contain/internal/tree"
)

// closed is how [syscall.ProcAttr] spells a descriptor that the child lacks.
const closed = ^uintptr(0)

// process is the supervisor's own standing with the system.
type process struct {
	host        int
	inherited   []int // descriptors that the host left open across exec
	leftSession bool

	terminated chan os.Signal
	shielded   chan struct{} // closed once signals no longer kill it
}

func newProcess() *process {
	p := &process{host: os.Getppid(), terminated: make(chan os.Signal, 1), shielded: make(chan struct{})}
	// On macOS, catching signals makes a pipe that for an instant looks inherited.
	p.inherited = descriptor.Inherited()
	go p.shield()
	for _, fd := range p.inherited {
		unix.CloseOnExec(fd)
	}
	return p
}

// shield catches what is sent to a whole service or to an outer workload.
// Ignoring those signals instead would pass to the leader.
func (p *process) shield() {
	defer close(p.shielded)
	signal.Notify(p.terminated, unix.SIGTERM)
	dropped := make(chan os.Signal, 1)
	for _, sig := range []os.Signal{unix.SIGINT, unix.SIGHUP, unix.SIGQUIT, unix.SIGABRT} {
		if !signal.Ignored(sig) {
			signal.Notify(dropped, sig)
		}
	}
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
	<-p.shielded
	t, err := tree.Start(start, &syscall.ProcAttr{Dir: start.Dir, Env: start.Env, Files: p.descriptors(start), Sys: start.Sys})
	runtime.KeepAlive(start)
	if err == nil {
		p.withdraw(start)
	}
	return t, err
}

// descriptors names the inherited ones too, because rearranging the others
// between fork and exec overwrites any number that it does not know to be in use.
func (p *process) descriptors(start *lease.Start) []uintptr {
	fds := make([]uintptr, len(start.Files))
	for i, file := range start.Files {
		fds[i] = file.Fd() // which is closed for nil
	}
	if start.Inheritance.NoDescriptors {
		return fds
	}
	for _, fd := range p.inherited {
		for len(fds) <= fd {
			fds = append(fds, closed)
		}
		if fd >= len(start.Files) {
			fds[fd] = uintptr(fd)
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
