// Package wrapper has the host stand in for its one command, as "contain run"
// does. It is the only part of the library that changes the host's own process.
package wrapper

import (
	"errors"
	"os"
	"runtime"
	"syscall"

	"github.com/contain/contain/internal/backend/native"
	"github.com/contain/contain/internal/sys/terminal"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// A Workload is what a wrapper stands in for. Its methods fail once that has ended.
type Workload interface {
	Leader() wire.Started
	// Signal signals the leader.
	Signal(syscall.Signal) error
	// Stop begins the ending, with sig as the stop signal unless that is 0.
	Stop(sig syscall.Signal) error
	// Lasts reports whether the run goes on after its leader, for leftovers or a slow reader.
	Lasts() bool
	// Wake continues the supervisor, in case it has been stopped.
	Wake()
}

// A Wrapper is this process in that role.
type Wrapper struct {
	// NotifyPath, if not empty, is where to relay NOTIFY_SOCKET for a workload that cannot reach an abstract socket.
	NotifyPath string

	// Adopter is nil where orphans cannot be adopted.
	Adopter *native.Adopter

	plan       *wire.Start
	supervisor int
	terminal   *terminal.Controlling // or nil
	pty        *terminal.PTY         //nolint:unused // on Unix: the workload's own, or nil
	suspended  chan syscall.Signal   // the stops of a leader that is not in this process's group
	piped      bool                  // the standard output was a pipe
	service    interface{ Close() }  // the relay of sd_notify, or nil
	workload   Workload
	started    chan struct{} // closed when workload is set
	caughtUp   chan struct{} // if not nil, closed when the signals from before that have been passed on
	closed     chan struct{}
}

// Become is the part that must precede the supervisor.
func Become(backend report.Backend) *Wrapper {
	w := &Wrapper{started: make(chan struct{}), closed: make(chan struct{}), suspended: make(chan syscall.Signal, 1)}
	if backend != report.Pgroup || os.Getpid() == 1 { // that back end leaves orphans to init
		w.Adopter = native.Adopt()
	}
	// The runtime starts a thread for each processor that it finds work for, and may be refused.
	runtime.GOMAXPROCS(min(runtime.GOMAXPROCS(0), 2))
	return w
}

// Start follows the launch. It gives up the standard streams that it is told to,
// so that a pipe ends when the workload closes it, as it would with no wrapper.
func (w *Wrapper) Start(workload Workload, stdin, stdout bool) {
	w.workload = workload
	w.Adopter.ReapOrphans(w.supervisor)
	if w.terminal != nil {
		info, err := os.Stdout.Stat()
		w.piped = err == nil && info.Mode()&os.ModeNamedPipe != 0
	}
	giveUpDescriptors(stdin, stdout)
	close(w.started)
}

// CatchUp waits until the signals that came before the launch have been passed on.
func (w *Wrapper) CatchUp() {
	if w != nil && w.caughtUp != nil {
		<-w.caughtUp
	}
}

// Close follows the end. killed says that the leader had no chance to put the
// terminal right. Signals stay caught, so that none can come between a workload and its status.
func (w *Wrapper) Close(killed bool) {
	if killed {
		w.terminal.Repair(func() bool { return w.piped && hasNeighbours() })
	}
	w.terminal.Close()
	w.Adopter.Close()
	if w.service != nil {
		w.service.Close()
	}
	close(w.closed)
}

func (w *Wrapper) leaderLives() bool { return !errors.Is(w.workload.Signal(0), os.ErrProcessDone) }
