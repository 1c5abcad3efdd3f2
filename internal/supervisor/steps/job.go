// Package steps runs commands inside a workload, which is then a job.
//
//	host ── lease ── the job's supervisor ── lease ── guest ── command
//
// Each command, a step, has an ordinary supervisor of its own inside the job: a
// guest. The job's supervisor stands between that and the host. It keeps from a
// sandbox every descriptor but the command's own, ends a step whose guest has died,
// and keeps guests for the next step, so that none waits for a Go runtime to start.
package steps

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/contain/contain/internal/backend"
	"github.com/contain/contain/internal/sys/reserve"
	"github.com/contain/contain/internal/sys/serial"
	"github.com/contain/contain/internal/wire"
)

const (
	// Descriptors is how many a step may hold in the job's supervisor.
	Descriptors = 20
	// maxIdle is how many guests wait for a command. In a sandbox their threads count against its limits.
	maxIdle = 2
	// threads is what the job's supervisor holds once it has a guest, lest a step's forks leave it none.
	threads = 12
)

var errEnding = errors.New("it is ending")

// A Job is the steps of one workload. Its methods may be called concurrently.
type Job struct {
	Start *wire.Start
	Tree  backend.Tree
	Live  context.Context // done as soon as the workload's ending begins
	Limit int             // of steps at a time
	// Log gets the output of kept leftovers that has nowhere else to go.
	Log io.Writer
	// Watch calls lost when pid exits, unless it is 0 or the context is done first.
	Watch func(ctx context.Context, pid int, lost func()) error

	mu       sync.Mutex
	idle     []*guest
	steps    int       // that have not finished
	attended int       // those of them that a caller waits for
	left     time.Time // when the last caller did
	watching bool      // the leader's end will dismiss the idle
	finished sync.WaitGroup
	closed   bool
}

// A guest is a supervisor inside the job, and the conversation with it.
type guest struct {
	backend.Guest
	notices chan wire.Notice // closed when it has gone
	outbox  serial.Queue     // it may be stopped
}

// send ignores failure, which shows as the end of the notices.
func (g *guest) send(request wire.Request) {
	g.outbox.Add(func() { _ = g.Lease().Send(request) })
}

func (g *guest) dismiss() {
	g.Lease().Close()
	go func() {
		for range g.notices {
			continue
		}
	}()
}

func (j *Job) door() (backend.Door, error) {
	tree, ok := j.Tree.(backend.Enterable)
	if !ok {
		return nil, fmt.Errorf("a workload on the %s back end cannot be entered: %w", j.Start.Site.Backend, errors.ErrUnsupported)
	}
	return tree.Door()
}

// Warm has a guest wait for the first step. If that fails, the step will say why.
func (j *Job) Warm() {
	if door, err := j.door(); err == nil {
		if g, err := j.take(door); err == nil {
			j.put(door, g)
		}
	}
}

// Serve runs one host's command, and closes its lease.
func (j *Job) Serve(host *wire.Supervisor) {
	description := wire.Job{Env: j.Start.Env, Ending: j.Start.Ending, User: j.user(), Isolated: j.Start.Isolation.Plan != nil, Protections: j.Start.Isolation.Protections}
	door, err := j.door()
	if err == nil {
		err = door.Describe(&description)
	}
	if err == nil {
		err = j.begin()
	}
	if err != nil {
		_ = host.Send(wire.Notice{StartFailed: wire.Fail(wire.Supervising, err)}) // it may have gone
		host.Close()
		return
	}
	defer j.finished.Done()
	newStep(j, door, host).run(&description)
	j.mu.Lock()
	defer j.mu.Unlock()
	j.steps--
}

func (j *Job) begin() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	switch {
	case j.closed || j.Live.Err() != nil:
		return errEnding
	case j.steps >= j.Limit:
		return fmt.Errorf("it already runs %d commands, which is all that its supervisor has descriptors for", j.steps)
	}
	j.steps++
	j.attended++
	j.finished.Add(1)
	return nil
}

// unattend notes that a step's caller no longer waits for it.
func (j *Job) unattend() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.attended--
	j.left = time.Now()
}

// Silence returns how long no caller has been waiting for a step, or else limit if that is shorter.
func (j *Job) Silence(limit time.Duration) time.Duration {
	if j == nil {
		return limit
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.attended > 0 {
		return 0
	}
	return min(limit, time.Since(j.left))
}

// Close waits for the steps, which have ended with the tree, to be recorded.
func (j *Job) Close(patience time.Duration) {
	if j == nil {
		return
	}
	j.mu.Lock()
	j.closed = true
	steps := j.steps
	j.mu.Unlock()
	if steps == 0 {
		return
	}
	finished := make(chan struct{})
	go func() {
		j.finished.Wait()
		close(finished)
	}()
	select {
	case <-finished:
	case <-time.After(patience): // their hosts are stopped, and will find the job gone
	}
}

// take returns a waiting guest, or else a new one.
func (j *Job) take(door backend.Door) (*guest, error) {
	if g := j.takeIdle(); g != nil {
		return g, nil
	}
	admitted, err := door.Admit()
	if err != nil {
		return nil, fmt.Errorf("start a supervisor in the job: %w", err)
	}
	reserve.Threads(threads, false)
	g := &guest{Guest: admitted, notices: make(chan wire.Notice)}
	go func() {
		defer close(g.notices)
		for notice, err := g.Lease().Receive(); err == nil; notice, err = g.Lease().Receive() {
			g.notices <- notice
		}
	}()
	return g, nil
}

func (j *Job) takeIdle() *guest {
	j.mu.Lock()
	defer j.mu.Unlock()
	for len(j.idle) > 0 {
		g := j.idle[len(j.idle)-1]
		j.idle = j.idle[:len(j.idle)-1]
		if g.Lease().Alive() {
			return g
		}
		g.dismiss()
	}
	return nil
}

// put keeps a guest for another step, if there may be one.
func (j *Job) put(door backend.Door, g *guest) {
	leader := door.Phases().Leader
	j.mu.Lock()
	defer j.mu.Unlock()
	if leader.Err() != nil || len(j.idle) >= maxIdle {
		g.dismiss()
		return
	}
	j.idle = append(j.idle, g)
	if j.watching {
		return
	}
	j.watching = true
	context.AfterFunc(leader, func() {
		for g := j.takeIdle(); g != nil; g = j.takeIdle() {
			g.dismiss()
		}
	})
}

// variable returns the value of one in the job's environment.
func (j *Job) variable(name string) (value string) {
	for _, entry := range j.Start.Env {
		if rest, ok := strings.CutPrefix(entry, name+"="); ok {
			value = rest
		}
	}
	return value
}
