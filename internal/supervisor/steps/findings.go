package steps

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/contain/contain/internal/backend"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// commands counts the steps that companions have been told of.
var commands atomic.Int64

// An inquiry is what a job's companions find while one step runs. That may be
// another command's doing, since they share the sandbox.
type inquiry struct {
	tree    backend.Accompanied
	command int
	before  []report.Traffic
}

// inquire returns nil if the job has no companions.
func (j *Job) inquire() *inquiry {
	tree, ok := j.Tree.(backend.Accompanied)
	if !ok || len(j.Start.Companions) == 0 {
		return nil
	}
	q := &inquiry{tree: tree, command: int(commands.Add(1))}
	all, _ := tree.Findings(wire.Brief{Command: q.command}) // a companion's death ends the job
	q.before = wire.Sum(all).Hosts
	return q
}

// closeInquiry returns what has been found so far.
func (s *step) closeInquiry() (all []wire.Findings, lost error) {
	if q := s.inquiry; q != nil {
		s.inquiry = nil
		return q.tree.Findings(wire.Brief{Command: q.command, Forget: true})
	}
	return nil, nil
}

// addFindings completes the outcome. Unless leftovers are kept, it first waits for what the command sent to arrive.
func (s *step) addFindings(outcome *wire.Outcome) {
	q := s.inquiry
	if q == nil {
		return
	}
	var all []wire.Findings
	var lost error
	if outcome.Report.Kept {
		all, lost = s.closeInquiry()
	} else {
		s.inquiry = nil
		all, lost = s.awaitCompanions(q, outcome)
	}
	found := wire.Sum(all)
	found.Hosts = trafficSince(q.before, found.Hosts)
	outcome.Include([]wire.Findings{*found}, lost)
}

// awaitCompanions stands in for the guest, which has finished: a timeout or a stop cuts the wait short.
func (s *step) awaitCompanions(q *inquiry, outcome *wire.Outcome) (all []wire.Findings, lost error) {
	ctx, cut := context.WithCancel(s.ctx)
	defer cut()
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		all, lost = backend.AwaitCompanions(ctx, q.tree, q.command)
	}()
	var deadline <-chan time.Time
	if s.plan.Timeout > 0 {
		deadline = time.After(s.plan.Timeout - time.Since(s.began))
	}
	var cause report.Reason
	for cause == "" {
		select {
		case <-finished:
			return all, lost
		case <-deadline:
			cause = report.Timeout
		case <-s.hurried.Done():
			cause = outcome.Report.Reason
		case <-s.leaseLost:
			cause = report.LeaseLost
		case request, ok := <-s.requests:
			if request.Release.Close(); !ok || request.Stop != nil {
				cause = report.Canceled
			}
		}
	}
	defer time.AfterFunc(backend.LastBytesPatience(cause), cut).Stop()
	if <-finished; cause == report.Timeout {
		outcome.Overrun(all)
	}
	return all, lost
}

// trafficSince subtracts an earlier count, whose hosts are the first of the later one's.
func trafficSince(before, now []report.Traffic) (since []report.Traffic) {
	for i, t := range now {
		if i < len(before) {
			old := before[i]
			t.Connections, t.Failures = t.Connections-old.Connections, t.Failures-old.Failures
			t.Sent, t.Received = t.Sent-old.Sent, t.Received-old.Received
		}
		if t.Failures == 0 {
			t.Error = nil
		}
		if t != (report.Traffic{Host: t.Host, Port: t.Port}) {
			since = append(since, t)
		}
	}
	return since
}
