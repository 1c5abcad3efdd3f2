package supervisor

import (
	"sync/atomic"
	"time"

	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/state/registry"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// naming makes a workload reachable by others than its host. Its methods wait
// for the disk, so once the leader runs they are called on that queue.
type naming struct {
	config      wire.Naming
	registry    *registry.Registry
	claim       *registry.Claim // nil for a workload with no name
	record      registry.Record
	log         *outputLog // nil unless the output is kept
	connections int        // that its clients may have
	spare       int        // descriptors, before those
	job         *job       // nil for a workload with no name

	dismissKeeper func() // nil unless it has one
	restarted     bool
	successor     atomic.Pointer[registry.Successor]
}

// prepareName comes before the launch, so that a name in use prevents it.
func (w *workload) prepareName() (err error) {
	n, site := &w.naming, w.plan.Site
	n.restarted = w.plan.Restart
	n.record = registry.Record{
		Command: append([]string{}, w.plan.Command()...), Started: time.Now(), FailLeftovers: w.plan.Ending.Leftovers == config.Fail,
		Backend: site.Backend, Cgroup: site.Cgroup, Mark: site.Mark, Detached: n.config.Log != nil,
	}
	for _, claim := range w.claims {
		if claim.TempDir != "" {
			n.record.TempDirs = append(n.record.TempDirs, registry.TempDir{Path: claim.TempDir, Link: claim.Link})
		}
	}
	if sandbox := w.plan.Isolation.Protections; sandbox != nil {
		n.record.Published = sandbox.Published
	} else if private := w.plan.Namespaces; private != nil {
		n.record.Published = private.Published
	}
	if n.config.Name == "" || n.config.IfKept {
		return nil
	}
	if err := n.register(); err != nil || n.config.Log == nil {
		return err
	}
	n.log, err = openLog(w, n.claim.Dir(), n.config.Log)
	return err
}

func (n *naming) register() (err error) {
	if n.registry, err = registry.Create(n.config.StateDir); err != nil {
		return err
	}
	if n.claim, err = n.registry.Entry(n.config.Name, n.config.ID).Claim(n.record, n.config.Description, n.restarted); err != nil {
		n.registry.Close()
	}
	return err
}

// abort follows a start that failed with err. One that was a restart keeps its entry, and so its log and its settings.
func (n *naming) abort(err error) {
	switch n.closeFiles(); {
	case n.claim == nil:
	case n.restarted:
		n.finish(report.Report{Version: report.Version, Backend: n.record.Backend, Reason: report.StartFailed, Error: new(err.Error())})
	default:
		n.claim.Abandon()
	}
}

func (n *naming) serve(handle registry.Handler) {
	_ = n.claim.Update(n.record) // the first record lacks only the PID
	n.claim.Enter = n.job.enter
	n.claim.Replace = func(next *registry.Successor) { n.successor.Swap(next).Close() }
	go n.claim.Serve(handle, n.connections)
}

// closeFiles comes when all output has been delivered.
func (n *naming) closeFiles() {
	n.log.close()
	n.config.Notify.Close()
	if log := n.config.Log; log != nil {
		log.Copy.Close()
		for _, source := range log.Sources {
			source.Close()
		}
	}
}

func (n *naming) finish(result report.Report) {
	if n.dismissKeeper != nil {
		defer n.dismissKeeper()
	}
	if n.claim == nil {
		return
	}
	n.record.Ended, n.record.Report, n.record.LogLost = time.Now(), &result, n.log.lost()
	_ = n.claim.Finish(n.record) // without this record the workload shows as lost
}

// close comes last, since it waits for the clients to have their answers.
func (n *naming) close() {
	if n.claim != nil {
		n.claim.Drain()
		n.registry.Close()
	}
}
