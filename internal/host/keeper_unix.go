//go:build unix

package host

import (
	"context"
	"fmt"
	"os"
	"syscall"

	"github.com/contain/contain/internal/helper"
	"github.com/contain/contain/internal/helper/headstart"
	"github.com/contain/contain/internal/supervisor/keeper"
	"github.com/contain/contain/internal/sys/descriptor"
	"github.com/contain/contain/internal/sys/proc"
	"github.com/contain/contain/internal/wire"
)

// startKeeper runs the executable at path, or this one, as a keeper. The result's lease leads to it.
func startKeeper(path string) (_ *process, err error) {
	if path == "" {
		if path, err = helper.Executable(); err != nil {
			return nil, err
		}
	}
	s, err := headstart.StartAs(keeper.Role, path, helper.Environ())
	if err != nil {
		return nil, err
	}
	handle, _ := os.FindProcess(s.PID) // never fails on Unix
	socket, err := descriptor.Copy(s.Lease, "keeper")
	p := &process{Process: handle, lease: wire.Open[wire.Request, wire.Notice](s.Lease, true), diagnostics: diagnostics(s.Diagnostics)}
	if err != nil {
		_ = p.wait() // err is the one to tell
		return nil, err
	}
	p.keeper = &wire.Keeper{PID: s.PID, Conn: socket}
	return p, nil
}

// startKept starts a supervisor beneath a keeper. If the keeper dies first, that
// shows at the launch, as the death of a supervisor does.
func startKept(ctx context.Context, path string, adopt bool) (*process, error) {
	headstart.Discard() // the keeper cannot become its parent
	p, err := startKeeper(path)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, launchPatience)
	defer cancel()
	conn := p.lease
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	_ = conn.Send(wire.Request{Spawn: &wire.Spawn{Adopt: adopt}}) // a failure shows next
	notice, _ := conn.Receive()
	if !stop() {
		err = context.Cause(ctx)
	}
	if spawned := notice.Spawned; spawned != nil {
		defer spawned.Lease.Close()
		var lease *wire.Host
		if err == nil {
			lease, err = keeper.Connect(spawned.Lease)
		}
		if p.kept = spawned.Supervisor; err == nil {
			conn.Close()
			p.lease = lease
		}
	}
	if err != nil {
		p.kill()
		_ = p.wait() // err is the one to tell
		return nil, err
	}
	return p, nil
}

// signal sends sig to the supervisor, which may be dead.
func (p *process) signal(sig syscall.Signal) {
	if p.kept.PID != 0 {
		_ = proc.ID{PID: p.kept.PID, Birth: p.kept.Birth}.Signal(sig)
	} else {
		_ = p.Signal(sig)
	}
}

// findKeeper returns the keeper to which the workload is to be released, and starts
// one if need be. Call done after the release, whether or not that succeeded.
func (s *Session) findKeeper() (k *wire.Keeper, done func(), err error) {
	if s.link.remote || s.link.keeper != nil { // the job's supervisor stands in for a host
		return s.link.keeper, func() {}, nil
	}
	p, err := startKeeper(s.Supervisor)
	if err == nil {
		if err = s.place.Admit(context.Background(), p.Pid); err != nil {
			_ = p.wait() // err is the one to tell
		}
	}
	if err != nil {
		return nil, nil, ours(fmt.Errorf("start a keeper: %w", err))
	}
	return p.keeper, p.leave, nil
}
