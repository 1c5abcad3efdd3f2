package supervisor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/contain/contain/internal/state/journal"
	"github.com/contain/contain/internal/supervisor/ending"
	"github.com/contain/contain/internal/sys/relay"
	"github.com/contain/contain/internal/sys/reserve"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// What an ending takes. Clients of the control socket get only descriptors
// beyond these, and share one thread.
const (
	endingDescriptors      = 6
	minClients, maxClients = 2, 256
)

var errAtEnd = errors.New("it is already at end of file")

// start launches a workload. If it fails, nothing is running.
func (s *supervisor) start(start *wire.Start) (_ *workload, err error) {
	w := &workload{supervisor: s, plan: start, requests: s.requests, tasks: make(chan func())}
	w.ctx, w.cancel = context.WithCancel(context.Background())
	w.live, w.endLife = context.WithCancel(w.ctx)
	w.treeHeld, w.releaseTree = context.WithCancel(w.ctx)
	w.hurried, w.hurry = context.WithCancel(w.ctx)
	w.result = report.Report{Version: report.Version, Backend: start.Site.Backend, Sandbox: start.Isolation.Protections}
	w.naming.config = start.Naming
	for _, source := range start.Relayed {
		w.relayed = append(w.relayed, relay.Park(source))
	}
	defer func() {
		w.keepHookOutput()
		for _, file := range start.Files {
			file.Close() // or its reader would never see the end
		}
		if err != nil {
			w.naming.abort(err)
			w.close()
			for _, file := range start.Descriptors() {
				file.Close()
			}
		}
	}()
	if w.journal, err = journal.Open(start.Journal); err != nil {
		return nil, err
	}
	if s.within != nil && start.Naming.Name != "" {
		return nil, errors.New("a command in a job cannot have a name")
	}
	if err := w.prepareHistory(); err != nil {
		return nil, err
	}
	if err := w.watchLeases(); err != nil {
		return nil, err
	}
	if err := w.prepareName(); err != nil {
		return nil, err
	}
	if err := w.reserve(); err != nil {
		return nil, err
	}
	w.began = time.Now()
	w.tree, err = s.system.launch(start)
	return w, err
}

// reserve takes what the ending will need, while the workload cannot yet use it up.
func (w *workload) reserve() error {
	c := w.plan
	spare, err := reserve.Descriptors(endingDescriptors + diagnosisDescriptors(c) + minClients)
	w.naming.connections, w.naming.spare = min(minClients+spare/2, maxClients), spare
	threads, take := w.endingThreads(), reserve.Unlocked
	if c.Naming.Name != "" || c.OutlivesHost() || c.Site.Backend == report.Pgroup { // it will catch signals
		threads, take = threads+reserve.Signals, reserve.Threads
	}
	roomy := c.Roomy && c.Site.Backend != report.Systemd // a scope has a limit of its own
	reserve.Soon(roomy, func() { take(threads) })
	return err
}

func (w *workload) endingThreads() int {
	c := w.plan
	threads := reserve.Basic + len(c.Relayed) + len(w.outputs) + len(c.Companions) + diagnosisThreads(c)
	for _, file := range []*os.File{c.Journal.Report, c.Journal.Events} {
		if file != nil { // which may hold one in a system call
			threads++
		}
	}
	if c.Isolation.Plan != nil {
		threads++ // the one that forked the init
	}
	if c.Naming.Name != "" {
		threads += 2 // for its clients, and what they ask to see
	}
	return threads
}

func (w *workload) watchLeases() error {
	lost := func() { w.post(func() { w.machine.Stop(report.LeaseLost) }) }
	if err := watchLeasePID(w.ctx, w.plan.LeasePID, lost); err != nil {
		return err
	}
	if file := w.plan.LeaseFile; file != nil {
		if err := watchFile(w.ctx, file, lost); err != nil {
			return fmt.Errorf("lease on a descriptor: %w", err)
		}
	}
	return nil
}

// watchLeasePID calls lost when pid exits, unless it is 0 or ctx is done first.
func watchLeasePID(ctx context.Context, pid int, lost func()) error {
	if pid == 0 {
		return nil
	}
	if err := watchProcess(ctx, pid, lost); errors.Is(err, os.ErrProcessDone) {
		return fmt.Errorf("lease on process %d: it is not running", pid)
	} else if err != nil {
		return fmt.Errorf("lease on process %d: %w", pid, err)
	}
	return nil
}

// begin starts the clocks, and tells of the leader.
func (w *workload) begin() {
	c, leader := w.plan, w.tree.Leader()
	w.machine = ending.New(c.Ending, c.Ready != nil, w)
	if c.Timeout > 0 {
		w.deadline = time.After(c.Timeout - time.Since(w.began))
	}
	if c.Ready != nil && c.Ready.Timeout > 0 {
		w.readyBy = time.After(c.Ready.Timeout)
	}
	w.idle = c.Idle
	w.machine.Watch(w.idle, c.Limits, time.Now())
	if c.Diagnosis.Recorded() {
		w.machine.Record(true, time.Now())
	}
	w.journal.Event(report.Event{Kind: report.EventStarted, PID: leader.PID, Backend: w.result.Backend})
	w.openJob()
	w.watchJob()
	w.watchCompanions()
	if w.naming.record.PID, w.naming.record.Birth = leader.PID, leader.Birth; w.naming.claim != nil {
		recorded := w.disk.Add(func() { w.naming.serve(w.control) })
		w.outbox.Add(func() { <-recorded })
	}
	w.notify(wire.Notice{Started: &leader})
}

func (w *workload) close() {
	w.cancel()
	w.naming.close()
	if next := w.naming.successor.Load(); w.plan.Reuse {
		next.Close() // as our child, it would count as part of the pool's next workload
	} else {
		w.system.startSuccessor(next)
	}
	w.journal.Close()
	w.dropHook()
	w.dropRelayed()
	w.plan.Site.Lock.Close()
	w.plan.Site.Job.Close()
}
