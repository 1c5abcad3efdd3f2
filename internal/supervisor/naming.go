package supervisor

import (
	"errors"
	"io"
	"os"
	"time"

	"github.com/contain/contain/internal/lease"
	"github.com/contain/contain/internal/registry"
	"github.com/contain/contain/report"
)

// naming makes a workload reachable by others than its host. The workload's
// goroutine calls these methods.
type naming struct {
	registry *registry.Registry
	claim    *registry.Claim // nil for a workload with no name
	record   registry.Record
	log      *outputLog // nil unless the output is kept
	starting bool

	discard func() // closes the files that came with the request
}

// prepare comes before the launch, so that a name in use prevents it.
func (n *naming) prepare(w *workload) (err error) {
	config := w.config.Naming
	n.discard = func() { closeNamingFiles(config) }
	n.starting = config.Starting
	if config.Name == "" {
		return nil
	}
	n.record = registry.Record{
		Command: w.config.Args, Started: time.Now(), FailLeftovers: config.FailLeftovers,
		Backend: w.config.Site.Backend, Cgroup: w.config.Site.Cgroup, Mark: w.config.Site.Mark,
	}
	if config.IfKept {
		return nil
	}
	if err := n.register(w); err != nil || config.Log == nil {
		return err
	}
	n.log, err = openLog(w, n.claim.Dir(), config.Log)
	return err
}

func (n *naming) register(w *workload) (err error) {
	config := w.config.Naming
	if n.registry, err = registry.Create(config.StateDir); err != nil {
		return err
	}
	if n.claim, err = n.registry.Entry(config.Name, config.ID).Claim(n.record); err != nil {
		n.registry.Close()
	}
	return err
}

// abort follows a failed start, whether or not prepare was reached.
func (n *naming) abort() {
	if n.discard != nil {
		n.discard()
	}
	n.log.close()
	if n.claim != nil {
		n.claim.Abandon()
		n.registry.Close()
	}
}

// started comes before the host is told.
func (n *naming) started(w *workload) {
	leader := w.tree.Leader()
	n.record.PID, n.record.Birth = leader.PID, leader.Birth
	if n.claim != nil {
		_ = n.claim.Update(n.record) // the first record lacks only the PID
		go n.claim.Serve(w.control)
	}
	if n.log != nil {
		w.watchIdle(w.config.Naming.Log.Idle)
	}
}

// released comes as the host lets go. If w.offered is set, leftovers are being kept.
func (n *naming) released(w *workload) {
	if socket := w.config.Naming.Notify; socket != nil {
		go dropMessages(socket)
	}
	// Leftovers were asked for, a listing was not: they are kept even without one.
	if w.offered && w.config.Naming.IfKept && n.register(w) == nil {
		go n.claim.Serve(w.control)
	}
}

// finished comes when everything has been removed and all output delivered.
func (n *naming) finished(result *report.Report) {
	n.discard()
	n.record.LogLost = n.log.lost()
	n.log.close()
	if n.claim == nil {
		return
	}
	n.record.Ended, n.record.Report = time.Now(), new(*result)
	if n.starting && (result.Reason == report.Exit || result.Reason == report.Signal) {
		n.record.Report.Reason = report.NotReady
	}
	_ = n.claim.Finish(n.record) // without this record the workload shows as lost
	n.registry.Close()
}

// dropMessages reads a datagram socket until it is closed, lest its senders block.
func dropMessages(socket *os.File) {
	for message := make([]byte, 1); ; {
		if _, err := socket.Read(message); err != nil && !errors.Is(err, io.EOF) { // which is an empty message
			return
		}
	}
}

func closeNamingFiles(config lease.Naming) {
	config.Notify.Close()
	if config.Log != nil {
		config.Log.Copy.Close()
		for _, source := range config.Log.Sources {
			source.Close()
		}
	}
}
