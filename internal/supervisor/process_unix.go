//go:build unix

package supervisor

import (
	"os"
	"os/signal"
	"runtime"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/backend"
	"github.com/contain/contain/internal/backend/native"
	"github.com/contain/contain/internal/helper"
	"github.com/contain/contain/internal/state/registry"
	"github.com/contain/contain/internal/supervisor/keeper"
	"github.com/contain/contain/internal/sys/descriptor"
	"github.com/contain/contain/internal/sys/reserve"
	"github.com/contain/contain/internal/sys/signals"
	"github.com/contain/contain/internal/wire"
)

// process is the real [system].
type process struct {
	host      int
	inherited []int // descriptors that the host left open across exec
	changed   bool  // in a way that the next leader would notice

	unshield func(syscall.Signal)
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

func (p *process) standAlone(threads int) <-chan os.Signal {
	reserve.Threads(threads + reserve.Signals) // unless the release was known from the start
	terminated := make(chan os.Signal, 1)
	signal.Notify(terminated, unix.SIGTERM)
	p.unshield(unix.SIGTERM)
	return terminated
}

func (p *process) launch(start *wire.Start) (backend.Tree, error) {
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
	if from.HoldTerminal {
		if err := p.holdTerminal(start); err != nil {
			return nil, err
		}
	}
	t, err := native.Start(start, &syscall.ProcAttr{Dir: start.Dir, Env: start.Env, Files: p.descriptors(start), Sys: start.Sys})
	runtime.KeepAlive(start)
	if err == nil {
		p.withdraw(start)
	}
	return t, err
}

// descriptors lists the leader's. Arranging them between fork and exec
// overwrites the numbers just above the highest, so any inherited one that is
// within reach must be named too. The others pass by themselves.
func (p *process) descriptors(start *wire.Start) []uintptr {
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
func (p *process) withdraw(start *wire.Start) {
	for _, fd := range p.inherited {
		unix.Close(fd)
	}
	p.inherited = nil
	_ = os.Chdir("/")

	if start.Inheritance.HoldTerminal && start.Sys.Foreground {
		ignoreJobControl()
	}
	if start.Inheritance.LeaveSession {
		_ = unix.Setpgid(0, start.Sys.Pgid) // a group's leader may not leave
	}
	if group, _ := unix.Getpgid(0); group != os.Getpid() {
		_, _ = unix.Setsid()
		p.changed = true
	}
	// It writes the report from the background, for which a terminal may stop it.
	if isDevice(start.Journal.Report) || isDevice(start.Journal.Events) || isDevice(start.Diagnosis.Summary.Report) {
		signal.Ignore(unix.SIGTTOU)
		p.changed = true
	}
}

// startSuccessor leaves a failure to the restart, which then starts a keeper of its own.
func (p *process) startSuccessor(next *registry.Successor) {
	if next == nil {
		return
	}
	defer next.Close()
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return
	}
	defer null.Close()
	signal.Notify(make(chan os.Signal, 1), unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU, unix.SIGIO) // or it would inherit that they are ignored
	_, _ = syscall.ForkExec(next.Program, []string{keeper.Role}, &syscall.ProcAttr{
		Env: helper.Environ(), Files: []uintptr{next.Conn.Fd(), null.Fd(), null.Fd()}, Sys: &syscall.SysProcAttr{Setsid: true},
	})
}

func (p *process) reusable() bool { return !p.changed }

func (p *process) continueHost() {
	if os.Getppid() == p.host && p.host > 1 { // PID 1 cannot stop itself
		_ = unix.Kill(p.host, unix.SIGCONT) // it may have died since
	}
}

func isDevice(file *os.File) bool {
	info, err := file.Stat()
	return err == nil && info.Mode()&os.ModeCharDevice != 0
}
