//go:build unix

package host

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"syscall"

	"github.com/contain/contain/internal/helper"
	"github.com/contain/contain/internal/helper/headstart"
	"github.com/contain/contain/internal/supervisor/keeper"
	"github.com/contain/contain/internal/sys/descriptor"
	"github.com/contain/contain/internal/sys/proc"
	"github.com/contain/contain/internal/sys/relay"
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
	if err := p.spawnBeneath(ctx, adopt); err != nil {
		p.kill()
		_ = p.wait() // err is the one to tell
		return nil, err
	}
	return p, nil
}

// succeed starts a supervisor beneath the keeper at the other end of socket, which
// is not this process's child. It returns nil if no keeper is there.
func succeed(ctx context.Context, socket *os.File, adopt bool) *process {
	conn, err := keeper.Connect(socket)
	if err != nil {
		return nil
	}
	p := &process{lease: conn, diagnostics: -1, keeper: &wire.Keeper{}}
	if p.keeper.Conn, err = relay.Duplicate(socket); err != nil || p.spawnBeneath(ctx, adopt) != nil || p.kept.PID == 0 {
		p.lease.Close()
		p.dropKeeper()
		return nil
	}
	p.Process, _ = os.FindProcess(p.keeper.PID) // never fails on Unix
	return p
}

// spawnBeneath has the keeper start a supervisor, to which the lease then leads.
func (p *process) spawnBeneath(ctx context.Context, adopt bool) (err error) {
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
		if p.kept, p.keeper.PID = spawned.Supervisor, cmp.Or(p.keeper.PID, spawned.Keeper); err == nil {
			conn.Close()
			p.lease = lease
		}
	}
	return err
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
	p, err := startKeeper(s.config.Supervisor)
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
