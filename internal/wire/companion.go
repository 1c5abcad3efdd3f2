package wire

import (
	"reflect"
	"slices"

	"github.com/contain/contain/report"
)

// A Companion is a helper that lives beside a workload. See package companion.
// Each role has a field here for its settings, which may hold files.
type Companion struct {
	Role string // its argv[0]
	Name string // what a message calls it, such as "network gateway"

	Explain *Explain
	Gateway *Gateway
}

// Close closes every file in the companion's settings.
func (c Companion) Close() {
	var e encoder
	e.value(reflect.ValueOf(c))
	closeAll(e.files)
}

// A Brief is a message to a companion. Exactly one field is set.
type Brief struct {
	Begin  *Companion
	Ask    bool // for its findings so far
	Finish bool // the workload is gone
}

// Findings is all that a companion has found so far. Each replaces the one before.
type Findings struct {
	Denied   []report.Denial
	Unlisted int // refusals for which Denied had no room
	Hosts    []report.Traffic

	Answer bool     // to a [Brief.Ask]
	Last   bool     // it answers [Brief.Finish], and the companion exits
	Failed *Failure // why it exits early
}

// maxDenied bounds a report, since the workload chooses what is refused.
const maxDenied = 64

// Deny counts a refusal.
func (f *Findings) Deny(d report.Denial) {
	i := slices.IndexFunc(f.Denied, func(e report.Denial) bool { return e.Kind == d.Kind && e.Target == d.Target })
	switch {
	case i >= 0:
		f.Denied[i].Count += d.Count
	case len(f.Denied) < maxDenied:
		f.Denied = append(f.Denied, d)
	default:
		f.Unlisted += d.Count
	}
}

// Sum adds up what several companions have found.
func Sum(all []Findings) *Findings {
	sum := &Findings{Denied: []report.Denial{}}
	for _, f := range all {
		for _, denial := range f.Denied {
			sum.Deny(denial)
		}
		sum.Unlisted += f.Unlisted
		if f.Hosts != nil { // only the gateway has any
			sum.Hosts = f.Hosts
		}
	}
	return sum
}

// Include adds what the companions have found to the report. lost, if not nil,
// says which of them did not last.
func (o *Outcome) Include(all []Findings, lost error) {
	o.CompanionLost = Fail(Supervising, lost)
	if o.Note(o.CompanionLost); len(all) == 0 || o.Report.Sandbox == nil {
		return
	}
	sum := Sum(all)
	sandbox := *o.Report.Sandbox // which other outcomes share
	sandbox.Denied, sandbox.DeniedUnlisted, sandbox.Hosts = sum.Denied, sum.Unlisted, sum.Hosts
	o.Report.Sandbox = &sandbox
}
