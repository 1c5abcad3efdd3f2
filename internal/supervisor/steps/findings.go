package steps

import (
	"slices"

	"github.com/contain/contain/internal/backend"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// refusals returns what the job's sandbox has refused so far, or nil if nothing watches for that.
func (j *Job) refusals() *wire.Findings {
	tree, ok := j.Tree.(backend.Accompanied)
	if !ok || len(j.Start.Companions) == 0 {
		return nil
	}
	j.asking.Lock() // an answer does not say whose question it is for
	defer j.asking.Unlock()
	all, _ := tree.Findings(wire.Brief{Ask: true}) // a companion's death is for the job's own result
	return wire.Sum(all)
}

// addRefusals puts into the outcome what was refused while the step ran. That may
// have been another command's doing, since they share the sandbox.
func (s *step) addRefusals(outcome *wire.Outcome) {
	before := s.refusedBefore
	if before == nil {
		return
	}
	now := s.job.refusals()
	since := wire.Findings{Unlisted: max(now.Unlisted-before.Unlisted, 0)}
	for _, denial := range now.Denied {
		if i := slices.IndexFunc(before.Denied, func(d report.Denial) bool { return d.Kind == denial.Kind && d.Target == denial.Target }); i >= 0 {
			denial.Count -= before.Denied[i].Count
		}
		if denial.Count > 0 {
			since.Deny(denial)
		}
	}
	since.Hosts = trafficSince(before.Hosts, now.Hosts)
	outcome.Include([]wire.Findings{since}, nil)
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
