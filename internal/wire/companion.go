package wire

import (
	"cmp"
	"errors"
	"os"
	"reflect"
	"slices"
	"syscall"

	"github.com/contain/contain/report"
)

// A Companion is a helper that lives beside a workload. See package companion.
// Each role has a field here for its settings, which may hold files.
type Companion struct {
	Role string // its argv[0]
	Name string // what a message calls it, such as "network gateway"
	// Program, if not empty, is the second program, and Role is then its first argument.
	Program string

	Explain *Explain
	Gateway *Gateway
	Guard   *Watch // set by the supervisor, from [Isolation.Watch]
	Private *Namespaces

	// Sys, if not nil, is what it is born with. It then inherits the supervisor's session and directory.
	Sys *syscall.SysProcAttr
}

// Close closes every file in the companion's settings.
func (c Companion) Close() {
	var e encoder
	e.value(reflect.ValueOf(c))
	closeAll(e.files)
}

// Recent stands for a command in a [Brief] that asks what has been found since the last such question.
const Recent = -1

// A Brief is a message to a companion: its settings, or else a question about its findings.
type Brief struct {
	Begin *Companion

	Number  int  // of the question, for [Findings.Answer]
	Command int  // in a job that it is about, 0 for the whole workload, or [Recent]
	Finish  bool // that has ended
	Cut     bool // with Finish: what it left is to be given up
	Forget  bool // there will be no more questions about the command

	Permit *Permit // for the gateway to carry out first
}

// A Permit changes the hosts that a sandbox may reach. Each is a HOST[:PORT].
type Permit struct{ Allow, Revoke []string }

// Permitted is the gateway's answer to a [Permit].
type Permitted struct {
	Hosts   []string // all that are now allowed
	Refusal string   // why nothing was changed
}

// Findings is all that a companion has found so far. Each replaces the one before.
type Findings struct {
	Denied   []report.Denial
	Unlisted int              // refusals for which Denied had no room
	Hosts    []report.Traffic // of the whole workload, whatever was asked
	Lost     string           // the first bytes that were lost without the sender's knowing, worded to follow its name

	Event     *report.Event // for the audit trail; a message with one holds nothing else, and replaces nothing
	Permitted *Permitted

	Unprotected []report.Unprotected
	OnlyGuarded bool // these are the guard's alone, which sees no refusals

	Answer  int      // the [Brief.Number] that it answers, or 0
	Command int      // as in that question
	Pending bool     // it cannot finish yet, and must be asked again
	Last    bool     // the workload is finished, and the companion exits
	Failed  *Failure // why it exits early
}

// maxDenied bounds a report, since the workload chooses what is refused.
const maxDenied = 64

// Deny counts a refusal.
func (f *Findings) Deny(d report.Denial) {
	i := slices.IndexFunc(f.Denied, func(e report.Denial) bool { return e.Kind == d.Kind && e.Target == d.Target })
	switch {
	case i >= 0:
		f.Denied[i].Count += d.Count
		f.Denied[i].Remedy = cmp.Or(f.Denied[i].Remedy, d.Remedy)
	case len(f.Denied) < maxDenied:
		f.Denied = append(f.Denied, d)
	default:
		f.Unlisted += d.Count
	}
}

// Sum adds up what several companions have found.
func Sum(all []Findings) *Findings {
	sum := &Findings{Denied: []report.Denial{}, OnlyGuarded: true}
	for _, f := range all {
		sum.Unprotected, sum.OnlyGuarded = append(sum.Unprotected, f.Unprotected...), sum.OnlyGuarded && f.OnlyGuarded
		for _, denial := range f.Denied {
			sum.Deny(denial)
		}
		sum.Unlisted += f.Unlisted
		sum.Lost = cmp.Or(sum.Lost, f.Lost)
		if f.Hosts != nil { // only the gateway has any
			sum.Hosts = f.Hosts
		}
	}
	return sum
}

// Overrun notes that the time limit passed while the companions were waited for. It comes before [Outcome.Include].
func (o *Outcome) Overrun(all []Findings) {
	if o.falseSuccess(all) {
		o.Report.Reason = report.Timeout
	}
}

// falseSuccess reports whether bytes were lost, and nothing else says that the run failed.
func (o *Outcome) falseSuccess(all []Findings) bool {
	r := &o.Report
	return (r.Reason == report.Exit || r.Reason == report.Canceled) && r.Signal == nil && (r.ExitCode == nil || *r.ExitCode == 0) &&
		slices.ContainsFunc(all, func(f Findings) bool { return f.Lost != "" })
}

// Include adds what the companions have found to the report. lost, if not nil,
// says which of them did not last. Lost bytes turn a success into a failure.
func (o *Outcome) Include(all []Findings, lost error) {
	if lost == nil && o.falseSuccess(all) {
		lost = errors.New(Sum(all).Lost)
	}
	o.CompanionLost = Fail(Supervising, lost)
	o.Note(o.CompanionLost)
	if len(all) == 0 || o.Report.Sandbox == nil {
		return
	}
	sum := Sum(all)
	sandbox := *o.Report.Sandbox // which other outcomes share
	if !sum.OnlyGuarded {
		sandbox.Denied, sandbox.DeniedUnlisted, sandbox.Hosts = sum.Denied, sum.Unlisted, sum.Hosts
	}
	sandbox.Unprotected = append(sum.Unprotected, sandbox.Unprotected...)
	o.Report.Sandbox = &sandbox
}

// Watched has a sandbox show some of its system calls to a watcher, which lets each go on.
type Watched struct {
	Calls  []WatchedCall
	Socket *os.File // on which to send the watcher its seccomp listener
}

// A WatchedCall is shown unless its argument FlagsArg has one of SkipFlags.
type WatchedCall struct {
	Number, FlagsArg, SkipFlags uint32
}

// Explain is what a watcher must know in order to tell which calls a sandbox refuses.
type Explain struct {
	Socket *os.File // the other end of [Watched.Socket]

	Readable, Writable []string
	Hidden, Frozen     []string
	Private            []string // directories besides /tmp that are the sandbox's own
	Home               string
	Namespaces         bool
	PrivateTmp         bool
	NoInternet         bool  // IP is closed, and nothing else reports that
	UnixSocketsWaived  bool  // any that can be seen can be reached
	Withheld           []int // the caller's descriptors that the workload does not get
}
