// Package supervisor is the process between a host and its workload. It is the
// host's own executable, run again and taken over by this package's init function.
// It alone decides when a workload ends, and it alone writes the result.
//
// Every package that this one imports is initialised first, and so may any
// other that needs no more than those. Keep regexp, net and os/exec out of its
// imports, and most of a host's initialisers never run here.
package supervisor

import (
	"errors"
	"os"

	"github.com/contain/contain/internal/backend"
	"github.com/contain/contain/internal/helper"
	"github.com/contain/contain/internal/helper/headstart"
	"github.com/contain/contain/internal/state/registry"
	"github.com/contain/contain/internal/state/scratch"
	"github.com/contain/contain/internal/sys/reserve"
	"github.com/contain/contain/internal/sys/serial"
	"github.com/contain/contain/internal/wire"
)

func init() { enter(headstart.Role, run) }

// enter makes this process a supervisor for good, if it was started in that role.
func enter(role string, run func() error) {
	helper.Enter(role, func() error {
		helper.SetTitle(helper.SupervisorTitle)
		// Initialisation is locked to the main thread, which makes each wake-up dearer.
		go func() { helper.Exit(role, run()) }()
		reserve.LendMain()
		return nil
	})
}

func run() error {
	self := newProcess()
	conn, err := wire.Inherit[wire.Notice, wire.Request](true)
	if err != nil {
		return err
	}
	return newSupervisor(conn, self).serve()
}

// A lease is a supervisor's connection to its host.
type lease interface {
	Send(wire.Notice) error
	Receive() (wire.Request, error)
}

// A system is the supervisor's own standing with the operating system.
type system interface {
	// launch starts the leader with what it would have inherited from the host.
	launch(*wire.Start) (backend.Tree, error)
	// standAlone returns the stop requests of a supervisor that has no host to get them,
	// and whose ending needs so many threads.
	standAlone(threads int) <-chan os.Signal
	continueHost()
	// startSuccessor starts the keeper of the workload that restarts this one, if there is one.
	startSuccessor(*registry.Successor)
	// reusable reports whether another leader would find things as the first did.
	reusable() bool
}

// A supervisor serves one host.
type supervisor struct {
	system   system
	lease    lease
	requests chan wire.Request // closed when the host has gone
	outbox   serial.Queue      // the host may be slow to read, or stopped
	claims   []wire.Claim
	within   *job // that the host's command runs in, or nil
}

func newSupervisor(conn lease, self system) *supervisor {
	s := &supervisor{system: self, lease: conn, requests: make(chan wire.Request)}
	go s.receive()
	return s
}

func (s *supervisor) receive() {
	defer close(s.requests)
	for {
		request, err := s.lease.Receive()
		if errors.Is(err, wire.ErrProtocol) {
			s.notify(wire.Notice{Refused: err.Error()})
		}
		if err != nil {
			return
		}
		s.requests <- request
	}
}

// notify ignores failure: a host that has gone shows as the end of its requests.
func (s *supervisor) notify(notice wire.Notice) {
	s.outbox.Add(func() { _ = s.lease.Send(notice) })
}

// flush waits for the last notices to be sent. The host must not be left blocked in a request meanwhile.
func (s *supervisor) flush() {
	go func() {
		for request := range s.requests {
			request.Release.Close()
		}
	}()
	<-s.outbox.Add(func() {})
}

func (s *supervisor) serve() error {
	defer s.flush()
	for {
		switch request, ok := s.next(); {
		case !ok:
			return scratch.Disclaim(s.claims)
		case request.Claim != nil:
			s.claims = append(s.claims, *request.Claim)
		case request.Start != nil:
			w, err := s.start(request.Start)
			if err != nil {
				s.notify(wire.Notice{StartFailed: wire.Fail(wire.Supervising, err)})
			} else if reusable := w.run(); !reusable {
				return nil
			}
		default: // it crossed with the end of its workload
			request.Release.Close()
		}
	}
}

// next returns a request that comes while no workload runs, if there can be another.
func (s *supervisor) next() (request wire.Request, ok bool) {
	select {
	case request, ok = <-s.requests:
	case <-s.within.stopping():
		s.notify(wire.Notice{StartFailed: wire.Fail(wire.Supervising, errEnding)})
	}
	return request, ok
}
