package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"syscall"
	"time"

	"github.com/contain/contain/internal/host/place"
	_ "github.com/contain/contain/internal/supervisor" // whose init function takes up the role
	"github.com/contain/contain/internal/supervisor/keeper"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// exitPatience is how long a supervisor with nothing left to do may take to exit, and then to die.
const exitPatience = 2 * time.Second

// A process is a host's hold on a supervisor. Where the system has handles it is
// held by one, since the host may have a reaper of its own.
type process struct {
	*os.Process
	lease       *wire.Host
	diagnostics diagnostics  // its standard error
	spare       *place.Spare // while it is idle in a pool
	inherited   string       // from the host, if it is a pool's: see [inherited]
	waited      sync.Once
	remote      bool // it is a job's, and no child: Process is blank, and can be sent no signal

	// If there is a keeper, Process is that. It is the parent of kept, the supervisor, and exits with it.
	keeper *wire.Keeper
	kept   wire.Started
}

// spawn starts a supervisor for the workload, beneath a keeper if that is meant to be released.
func (r *run) spawn(ctx context.Context, pooled bool) (s *process, err error) {
	c := r.config
	adopt := c.Backend != report.Pgroup // which leaves orphans to init
	if r.Predecessor != nil {
		if s = succeed(ctx, r.Predecessor.keeper, adopt); s != nil {
			return s, nil
		}
		r.Predecessor = nil
	}
	if c.Detach || (c.OutlivesHost() && runtime.GOOS != "windows" && !pooled) {
		s, err = startKept(ctx, c.Supervisor, adopt)
	} else {
		s, err = startProcess(c.Supervisor, false)
	}
	if err != nil {
		return nil, fmt.Errorf("start the supervisor: %w", err)
	}
	if pooled {
		s.inherited = inherited()
	}
	return s, nil
}

// kill leaves the workload to the host.
func (p *process) kill() {
	if p.remote { // which then ends the workload itself, if it can
		p.lease.Close()
	}
	p.signal(syscall.SIGKILL)
}

// wait ends the lease and reaps the supervisor. The error says how it died, and
// what it printed, unless it exited in good order. Only the first call does anything.
func (p *process) wait() (err error) {
	p.waited.Do(func() {
		p.spare.Close()
		p.lease.Close()
		if p.remote {
			return
		}
		defer p.diagnostics.close()
		p.dropKeeper()
		exited := make(chan *os.ProcessState, 1)
		go func() {
			state, _ := p.Wait() // the host's own reaper may have had it
			exited <- state
		}()
		for waited := time.Duration(0); waited < 2*exitPatience; waited += prodInterval {
			select {
			case state := <-exited:
				err = keeper.Death(state, p.diagnostics.read)
				return
			case <-time.After(prodInterval):
				p.wake()
				if waited >= exitPatience {
					p.kill()
				}
				if p.keeper != nil && waited >= exitPatience+exitPatience/2 { // it may have been stopped
					_ = p.Kill()
				}
			}
		}
		err = errors.New("it cannot be killed")
	})
	return err
}

// leave lets go of a supervisor that goes on alone. It is still the host's child.
func (p *process) leave() {
	p.lease.Close()
	if p.remote {
		return
	}
	p.diagnostics.close()
	p.dropKeeper()
	go p.Wait() //nolint:errcheck // it is no longer our business
}

func (p *process) dropKeeper() {
	if p.keeper != nil {
		p.keeper.Conn.Close()
	}
}

// supervisorPID is that of Process, or of its child.
func (p *process) supervisorPID() int { return cmp.Or(p.kept.PID, p.Pid) }

// keeperPID is 0 if there is none.
func (p *process) keeperPID() int {
	if p.kept.PID == 0 {
		return 0
	}
	return p.Pid
}
