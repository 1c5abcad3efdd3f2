package supervisor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/contain/contain/internal/backend"
	"github.com/contain/contain/internal/state/registry"
	"github.com/contain/contain/internal/sys/reserve"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

const (
	// maxCommands is how many a job runs at a time, if it has commandDescriptors for each.
	maxCommands        = 1024
	commandDescriptors = 20
	// jobThreads is what the supervisor holds once it runs commands, lest their forks leave it none.
	jobThreads = 12
)

// A job is a named workload as a place for other commands. Each of those is a workload
// too, with a host, a loop and a result of its own. Its methods may be called concurrently.
type job struct {
	owner    *workload
	launcher backend.Launcher
	refusal  error // why there is no launcher
	limit    int   // of commands at a time

	mu       sync.Mutex
	hosts    int       // that are being served
	attended int       // those of them that wait for their command
	left     time.Time // when the last one did
	served   sync.WaitGroup
	closed   bool
	limits   map[int]report.Reason // for [registry.News]
}

// openJob lets other commands be run inside a named workload. Until one is, that costs nothing.
func (w *workload) openJob() {
	if w.naming.config.Name == "" {
		return
	}
	j := &job{owner: w, limit: min(max(w.naming.spare/4/commandDescriptors, 1), maxCommands)}
	if tree, ok := w.tree.(backend.Enterable); ok {
		j.launcher, j.refusal = tree.Launcher()
	} else {
		j.refusal = fmt.Errorf("a workload on the %s back end cannot be entered: %w", w.plan.Site.Backend, errors.ErrUnsupported)
	}
	if w.naming.job = j; w.plan.Empty && j.refusal == nil {
		go j.launcher.Warm()
	}
}

// enter runs one host's command, and closes its lease.
func (j *job) enter(host *wire.Supervisor) {
	defer host.Close()
	j.serve(host)
}

func (j *job) serve(host lease) {
	plan := j.owner.plan
	description := &wire.Job{Env: plan.Env, Ending: plan.Ending, Isolated: plan.Isolation.Plan != nil, Protections: plan.Isolation.Protections}
	for _, c := range plan.Companions {
		if c.Gateway != nil && c.Gateway.Interception != nil {
			description.Imposed = c.Gateway.Interception.Imposed
		}
	}
	description.Layer = plan.Isolation.Plan.Layer().Source
	err := j.refusal
	if err == nil {
		err = j.launcher.Describe(description)
	}
	if err == nil {
		err = j.admit()
	}
	if err != nil {
		_ = host.Send(wire.Notice{StartFailed: wire.Fail(wire.Supervising, err)}) // it may have gone
		return
	}
	defer j.dismiss()
	reserve.Threads(jobThreads)
	inside := &inJob{job: j, unattend: sync.OnceFunc(j.unattend)}
	defer inside.unattend()
	s := newSupervisor(host, inside)
	s.within = j
	s.notify(wire.Notice{Entered: description})
	_ = s.serve() // it fails only to clean up after a command that never ran, whose host tries too
}

func (j *job) admit() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	switch {
	case j.closed || j.owner.live.Err() != nil:
		return errEnding
	case j.hosts >= j.limit:
		return fmt.Errorf("it already runs %d commands, which is all that its supervisor has descriptors for", j.hosts)
	}
	j.hosts++
	j.attended++
	j.served.Add(1)
	return nil
}

func (j *job) dismiss() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.hosts--
	j.served.Done()
}

// unattend notes that a host no longer waits for its command.
func (j *job) unattend() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.attended--
	j.left = time.Now()
}

// silence returns how long no host has been waiting for a command, or else limit if that is shorter.
func (j *job) silence(limit time.Duration) time.Duration {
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

// stopping is closed when the job's commands are to stop. Outside a job it never is.
func (j *job) stopping() <-chan struct{} {
	if j == nil {
		return nil
	}
	return j.launcher.Phases().Running.Done()
}

// log gets the output of kept leftovers that has nowhere else to go.
func (j *job) log() io.Writer {
	if j == nil || j.owner.naming.log == nil {
		return io.Discard
	}
	return j.owner.naming.log.stored
}

// shed ends commands until the job's total is within a sampled limit, or the excess is in the job's own processes.
func (j *job) shed(reason report.Reason, limit uint64, total *uint64, readings []backend.Reading, measure func(backend.Reading) uint64) {
	if j == nil || j.refusal != nil || limit == 0 || *total <= limit {
		return
	}
	use := map[int]uint64{}
	for _, r := range readings {
		use[r.PID] = measure(r)
	}
	for freed := uint64(1); freed > 0 && *total > limit; *total -= freed {
		freed = j.launcher.Shed(reason, use)
	}
}

// noteLimit keeps the reason for the end of a command's leftovers, which have no host to tell.
func (j *job) noteLimit(leader int, limit report.Reason) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.limits == nil {
		j.limits = map[int]report.Reason{}
	}
	if len(j.limits) < maxCommands {
		j.limits[leader] = limit
	}
}

// takeNews waits for the companions, so it is not for the loop.
func (w *workload) takeNews() *registry.News {
	news := &registry.News{}
	if tree, ok := w.companions(); ok && w.live.Err() == nil {
		all, _ := tree.Findings(wire.Brief{Command: wire.Recent}) // a companion's death ends the job
		sum := wire.Sum(all)
		news.Sandbox = report.Sandbox{Denied: sum.Denied, DeniedUnlisted: sum.Unlisted, Unprotected: sum.Unprotected}
	}
	if j := w.naming.job; j != nil {
		j.mu.Lock()
		defer j.mu.Unlock()
		news.Limits, j.limits = j.limits, nil
	}
	return news
}

// close waits for the results of the commands, which have ended with the job's tree.
func (j *job) close() {
	j.mu.Lock()
	j.closed = true
	hosts := j.hosts
	j.mu.Unlock()
	if hosts == 0 {
		return
	}
	served := make(chan struct{})
	go func() {
		j.served.Wait()
		close(served)
	}()
	select {
	case <-served:
	case <-time.After(2 * hostPatience): // their hosts are stopped, and will find the job gone
	}
}

// watchJob makes the phases of a job's ending events in the loop of its command.
func (w *workload) watchJob() {
	if w.within == nil {
		return
	}
	phases := w.within.launcher.Phases()
	for _, phase := range []context.Context{phases.Running, phases.Grace} {
		stop := context.AfterFunc(phase, func() { w.post(w.followJob) })
		context.AfterFunc(w.ctx, func() { stop() })
	}
}

// followJob takes a command's ending as far as its job's has gone.
func (w *workload) followJob() {
	if w.within == nil {
		return
	}
	switch phases := w.within.launcher.Phases(); {
	case phases.Grace.Err() != nil:
		w.machine.Kill(report.LeaseLost)
	case phases.Running.Err() != nil:
		w.machine.Stop(report.LeaseLost)
	}
}

// inJob is the [system] of a command in a job.
type inJob struct {
	*job
	unattend func()
}

func (j *inJob) launch(start *wire.Start) (backend.Tree, error) {
	if j.owner.live.Err() != nil {
		return nil, errEnding
	}
	return j.launcher.Run(start)
}

// standAlone returns no stop requests, since a signal to this process is meant for the whole job.
func (j *inJob) standAlone(int) <-chan os.Signal {
	j.unattend()
	return nil
}

func (*inJob) continueHost()                      {}
func (*inJob) startSuccessor(*registry.Successor) {}
func (*inJob) reusable() bool                     { return false }
