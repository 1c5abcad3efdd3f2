//go:build unix

package keeper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/backend"
	"github.com/contain/contain/internal/backend/native"
	"github.com/contain/contain/internal/diagnose/history"
	"github.com/contain/contain/internal/helper"
	"github.com/contain/contain/internal/helper/headstart"
	"github.com/contain/contain/internal/state/journal"
	"github.com/contain/contain/internal/state/registry"
	"github.com/contain/contain/internal/state/scratch"
	"github.com/contain/contain/internal/sys/descriptor"
	"github.com/contain/contain/internal/sys/proc"
	"github.com/contain/contain/internal/sys/reserve"
	"github.com/contain/contain/internal/sys/signals"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// Role is the argv[0] by which an executable knows that it is a keeper.
const Role = "contain-keeper"

func init() {
	helper.Enter(Role, func() error {
		helper.SetTitle(Role)
		go func() { helper.Exit(Role, run()) }() // initialisation is locked to the main thread
		select {}
	})
}

// A keeper is this process in that role.
type keeper struct {
	conn *wire.Supervisor

	// These are nil unless it is the supervisor's parent.
	adopter *native.Adopter
	reaped  chan error // how the supervisor died

	released atomic.Bool
	roots    []wire.Started // the supervisor's children at the release, if nothing else leads to them
}

func run() (err error) {
	// These are what is sent to a whole service, or to an outer workload.
	signals.Shield(unix.SIGTERM, unix.SIGINT, unix.SIGHUP, unix.SIGQUIT, unix.SIGABRT)
	k := &keeper{}
	if k.conn, err = wire.Inherit[wire.Notice, wire.Request](true); err != nil {
		return err
	}
	request, err := k.conn.Receive()
	if request.Spawn != nil {
		if err := k.spawn(request.Spawn.Adopt); err != nil {
			return err
		}
	}
	withdraw()
	if request.Spawn != nil {
		request, err = k.conn.Receive()
	}
	if errors.Is(err, wire.ErrProtocol) {
		return err
	}
	if request.Handover == nil || !k.keep(request.Handover) {
		_ = k.awaitDeath() // the supervisor or the host has written the result
	}
	return nil
}

// spawn starts the supervisor, which inherits from this process all that it would have from the host.
func (k *keeper) spawn(adopt bool) error {
	if adopt {
		k.adopter = native.Adopt()
	}
	path, err := helper.Executable()
	if err != nil {
		return err
	}
	s, err := headstart.Start(path, helper.Environ())
	if err != nil {
		return fmt.Errorf("start the supervisor: %w", err)
	}
	lease := os.NewFile(uintptr(s.Lease), "lease")
	defer lease.Close()
	found, _ := proc.Find(s.PID) // without its birth it is never signalled, and the lease still ends it
	k.reaped = make(chan error, 1)
	go k.passSignals(os.Getppid(), proc.ID{PID: s.PID, Birth: found.Birth})
	_ = k.conn.Send(wire.Notice{Spawned: &wire.Spawned{Supervisor: wire.Started{PID: s.PID, Birth: found.Birth}, Keeper: os.Getpid(), Lease: lease}}) // if the host has gone, so will the supervisor
	go k.reap(s)
	return nil
}

// passSignals does, until the release, what would happen with nobody between the host
// and the supervisor: each continues the other when that has been stopped.
func (k *keeper) passSignals(host int, supervisor proc.ID) {
	caught := make(chan os.Signal, 8)
	signal.Notify(caught, unix.SIGCONT, unix.SIGCHLD)
	defer signal.Stop(caught)
	for sig := range caught {
		switch {
		case k.released.Load():
			return
		case sig == unix.SIGCHLD:
			if now, _ := supervisor.Refresh(); now.State == proc.Stopped {
				_ = supervisor.Signal(unix.SIGCONT) // it may have died since
			}
		case os.Getppid() == host && host > 1: // PID 1 cannot stop itself
			_ = unix.Kill(host, unix.SIGCONT)
		}
	}
}

// reap waits for the supervisor. If that ends before the release, so does this
// process, whose orphans then pass to the host.
func (k *keeper) reap(s *headstart.Supervisor) {
	state, _ := (&os.Process{Pid: s.PID}).Wait() // it is our child, and nothing else waits
	death := Death(state, func(p []byte) int {
		n, _ := unix.Read(s.Diagnostics, p)
		return max(n, 0)
	})
	switch {
	case k.released.Load():
		k.reaped <- death
	case death == nil:
		syscall.Exit(0)
	default:
		fmt.Fprintln(os.Stderr, death)
		syscall.Exit(statusSupervisorDied)
	}
}

func (k *keeper) awaitDeath() error {
	if k.reaped == nil {
		return nil
	}
	return <-k.reaped
}

// withdraw lets go of all that came from the host.
func withdraw() {
	for _, fd := range descriptor.Inherited() {
		unix.Close(fd)
	}
	_ = os.Chdir("/")
	if unix.Getpgrp() != os.Getpid() { // see headstart.Start
		_, _ = unix.Setsid()
	}
	signal.Ignore(unix.SIGTTOU) // it may write the report from the background
}

// keep sleeps until the supervisor has written the result, or has died. It reports whether it had to take over.
func (k *keeper) keep(c *wire.Handover) (tookOver bool) {
	reserve.Threads(reserve.Basic + 2) // for its clients, and a report that blocks
	if k.adopter == nil && c.Site.Backend == report.Subreaper {
		k.roots = childrenOf(c.Supervisor.PID)
	}
	// Like the supervisor, it holds the report's directory before the workload can replace it.
	results, _ := journal.Open(c.Journal) // a workload whose report is out of reach must still be ended
	_ = history.New(c.Diagnosis).Attach(results)

	k.released.Store(true)
	_ = k.conn.Send(wire.Notice{Answer: &wire.Answer{}}) // a dead supervisor shows next
	if request, _ := k.conn.Receive(); request.Acknowledge {
		c.Socket.Close()
		return false
	}
	k.takeOver(c, results, cmp.Or(k.awaitDeath(), errors.New("it died")))
	return true
}

func childrenOf(parent int) (children []wire.Started) {
	table, _ := proc.List() // the report says that some may have been missed
	for _, pid := range table.PIDs {
		if p, ok := table.Find(pid); ok && p.Parent == parent {
			children = append(children, wire.Started{PID: p.PID, Birth: p.Birth})
		}
	}
	return children
}

// takeOver is all that the supervisor would have done at the end.
func (k *keeper) takeOver(c *wire.Handover, results *journal.Journal, death error) {
	claim, record := inheritName(c)
	if record.Report != nil { // it died with its work done
		return
	}
	var outcome wire.Outcome
	outcome.Report, _ = Rescue(c, k.adopter, death)
	for _, root := range k.roots {
		remains, _ := native.Remains(c.Site, root, nil, false)
		backend.Kill(context.Background(), remains.Kill)
	}
	outcome.Add(wire.Delivery{Unclean: wire.Fail(wire.Supervising, scratch.Disclaim(c.Claims))})
	hurry := make(chan struct{})
	close(hurry)
	results.Finish(&outcome, hurry)
	if claim != nil {
		_ = claim.Finish(Conclude(record, &outcome.Report)) // without this record the workload shows as lost
		claim.Drain()
	}
}

// inheritName answers for the workload's entry, if it has one that can still be read.
func inheritName(c *wire.Handover) (*registry.Claim, registry.Record) {
	const connections = 32
	if c.NameLock == nil {
		return nil, registry.Record{}
	}
	names, err := registry.Open(c.Naming.StateDir)
	if err != nil {
		return nil, registry.Record{}
	}
	entry := names.Entry(c.Naming.Name, c.Naming.ID)
	record, err := entry.Record()
	if err != nil {
		return nil, record
	}
	claim, err := entry.Inherit(c.NameLock, c.Socket)
	if err != nil {
		return nil, record
	}
	go claim.Serve(func(request registry.Request) (registry.Response, error) {
		switch request.Op {
		case registry.Stop, registry.Kill:
			return registry.Response{}, nil
		case registry.Progress, registry.Inspect, registry.Examine, registry.ExamineArgs, registry.Interim:
			return registry.Response{Snapshot: &registry.Snapshot{Phase: registry.Stopping}}, nil
		default:
			return registry.Response{}, errors.New("it is ending")
		}
	}, connections)
	return claim, record
}

// Connect returns the connection over a socket, which stays open and the caller's to close.
func Connect(socket *os.File) (conn *wire.Host, err error) {
	err = descriptor.Control(socket, func(fd int) error {
		copied, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 3)
		if err == nil {
			conn = wire.Open[wire.Request, wire.Notice](copied, true)
		}
		return os.NewSyscallError("dup", err)
	})
	return conn, err
}
