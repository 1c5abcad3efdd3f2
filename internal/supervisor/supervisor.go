// Package supervisor is the process between a host and its workload. It is the
// host's own executable, run again and taken over by this package's init function.
//
// Every package that this one imports is initialised first, and so may any
// other that needs no more than those. Keep path/filepath, regexp, net, os/exec
// and log out of its imports, and most of a host's initialisers never run here.
package supervisor

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/contain/contain/internal/headstart"
	"github.com/contain/contain/internal/lease"
	"github.com/contain/contain/internal/reexec"
	"github.com/contain/contain/internal/scratch"
	"github.com/contain/contain/internal/tree"
)

const role = headstart.Role

func init() {
	if !reexec.Called(role) {
		return
	}
	reexec.SetTitle("contain-super")
	// Initialisation is locked to the main thread, which makes each wake-up dearer.
	go func() {
		if err := run(); err != nil {
			fmt.Fprintln(os.Stderr, role+":", err)
			syscall.Exit(125)
		}
		syscall.Exit(0) // os.Exit would run the host's hooks
	}()
	select {}
}

// A supervisor serves one host, one workload at a time.
type supervisor struct {
	self     *process
	conn     *lease.Supervisor
	requests chan lease.Request // closed when the host has gone
	claims   []lease.Claim
}

func run() error {
	self := newProcess()
	conn, err := lease.Inherit()
	if err != nil {
		return err
	}
	s := &supervisor{self: self, conn: conn, requests: make(chan lease.Request)}
	go s.receive()
	s.serve()
	return s.disclaim()
}

func (s *supervisor) receive() {
	defer close(s.requests)
	for {
		request, err := s.conn.Receive()
		if errors.Is(err, lease.ErrProtocol) {
			s.notify(lease.Notice{Refused: err.Error()})
		}
		if err != nil {
			return
		}
		s.requests <- request
	}
}

// notify ignores failure: a host that has gone shows as the end of its requests.
func (s *supervisor) notify(notice lease.Notice) { _ = s.conn.Send(notice) }

func (s *supervisor) serve() {
	for request := range s.requests {
		switch {
		case request.Claim != nil:
			s.claims = append(s.claims, *request.Claim)
		case request.Start != nil:
			w, err := s.start(request.Start)
			if err != nil {
				s.notify(lease.Notice{StartFailed: lease.Fail(lease.Supervising, err)})
			} else if reusable := w.run(); !reusable {
				return
			}
		default:
			discard(request)
		}
	}
}

func (s *supervisor) disclaim() (err error) {
	for _, claim := range s.claims {
		err = errors.Join(err, tree.Disclaim(claim))
		if claim.TempDir != "" {
			err = errors.Join(err, scratch.Unlink(claim.Link, claim.TempDir), scratch.Remove(claim.TempDir))
		}
	}
	s.claims = nil
	return err
}
