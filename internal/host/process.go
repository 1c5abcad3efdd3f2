package host

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/contain/contain/internal/host/place"
	_ "github.com/contain/contain/internal/supervisor" // whose init function takes up the role
	"github.com/contain/contain/internal/sys/printable"
	"github.com/contain/contain/internal/sys/signals"
	"github.com/contain/contain/internal/wire"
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
	waited      sync.Once
	remote      bool // it is a job's, and no child: Process is blank, and can be sent no signal
}

// spawn starts the executable at path as a supervisor, or this one if path is empty.
// One that is to be detached leaves what would end it with the host, where it can.
func spawn(path string, detached bool) (*process, error) {
	p, err := startProcess(path, detached)
	if err != nil {
		return nil, fmt.Errorf("start the supervisor: %w", err)
	}
	return p, nil
}

// kill leaves the workload to the host.
func (p *process) kill() {
	if p.remote { // which then ends the workload itself, if it can
		p.lease.Close()
	}
	_ = p.Kill() // it may be dead already
}

// wait ends the lease and reaps the supervisor. The error says how it died, and
// what it printed, unless it exited in good order. Only the first call does anything.
func (p *process) wait() (err error) {
	p.waited.Do(func() {
		p.spare.Close()
		if p.lease.Close(); p.remote {
			return
		}
		defer p.diagnostics.close()
		exited := make(chan *os.ProcessState, 1)
		go func() {
			state, _ := p.Wait() // the host's own reaper may have had it
			exited <- state
		}()
		for waited := time.Duration(0); waited < 2*exitPatience; waited += prodInterval {
			select {
			case state := <-exited:
				err = p.describe(state)
				return
			case <-time.After(prodInterval):
				if p.wake(); waited >= exitPatience {
					p.kill()
				}
			}
		}
		err = errors.New("it cannot be killed")
	})
	return err
}

// leave lets go of a supervisor that goes on alone. It is still the host's child.
func (p *process) leave() {
	if p.lease.Close(); p.remote {
		return
	}
	p.diagnostics.close()
	go p.Wait() //nolint:errcheck // it is no longer our business
}

func (p *process) describe(state *os.ProcessState) error {
	if state == nil || state.Success() {
		return nil
	}
	how := "exited with status " + strconv.Itoa(state.ExitCode())
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		how = "died of " + signals.Name(status.Signal())
	}
	head := make([]byte, 300)
	if line, _, _ := strings.Cut(string(head[:p.diagnostics.read(head)]), "\n"); line != "" {
		how += ": " + printable.Escape(line)
	}
	return errors.New("it " + how)
}
