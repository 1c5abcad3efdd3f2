package ending

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/contain/contain/report"
)

// A recorder is a world that writes down what it is asked to do.
type recorder struct {
	acts  []string
	timer time.Duration // negative if none is set
	dying bool
}

func (r *recorder) RecordLeftovers(report.Reason) { r.acts = append(r.acts, "record") }
func (r *recorder) OfferRelease()                 { r.acts = append(r.acts, "offer") }
func (r *recorder) SetTimer(d time.Duration)      { r.timer = d }

func (r *recorder) Signal(target Target, sig syscall.Signal) {
	r.acts = append(r.acts, fmt.Sprintf("%s:%d", []string{"all", "leader"}[target], sig))
}

func (r *recorder) Kill(round int) bool {
	if round == 0 {
		r.acts = append(r.acts, "kill")
	}
	return r.dying
}

// A trial feeds a machine events by name.
type trial struct {
	*Machine
	world *recorder
	now   time.Time
}

func newTrial(policy Policy) *trial {
	world := &recorder{timer: -1}
	return &trial{New(policy, world), world, time.Unix(1, 0)}
}

var events = []string{"exit", "timer", "timeout", "request", "interrupt", "note", "kill", "later", "empty"}

func (t *trial) apply(event string) {
	switch event {
	case "exit":
		t.LeaderExited(report.Exit)
	case "die":
		t.LeaderExited(report.Signal)
	case "timer":
		t.now, t.world.timer = t.now.Add(t.world.timer), -1
		t.TimerFired()
	case "timeout":
		t.Stop(report.Timeout)
	case "request":
		t.Request(0, t.now)
	case "interrupt":
		t.Request(syscall.SIGINT, t.now)
	case "note":
		t.Note(report.Canceled)
	case "kill":
		t.Kill(report.OOM)
	case "later":
		t.now = t.now.Add(time.Second)
	case "empty":
		t.Emptied()
	}
}

func TestEndings(t *testing.T) {
	usual := func(*Policy) {}
	wait := func(p *Policy) { p.Leftovers = Wait }
	keep := func(p *Policy) { p.Leftovers = Keep }
	for _, c := range []struct {
		name         string
		change       func(*Policy)
		events, acts string
		cause        report.Reason
	}{
		{"a clean exit", usual, "exit empty", "", report.Exit},
		{"leftovers", usual, "exit timer timer", "record all:15 kill", report.Exit},
		{"a timeout while lingering", usual, "exit timeout", "record all:15", report.Exit},
		{"grace outlasts the leader", usual, "timeout exit", "record all:15", report.Timeout},
		{"one signal delivered twice", usual, "interrupt interrupt", "record all:2", report.Canceled},
		{"a repeated request", usual, "request later request", "record all:15 kill", report.Canceled},
		{"a first request during the grace", usual, "timeout later interrupt", "record all:15", report.Timeout},
		{"no grace", func(p *Policy) { p.Grace = 0 }, "timeout", "record kill", report.Timeout},
		{"the leader first", func(p *Policy) { p.LeaderFirst = true }, "timeout exit", "record leader:15 all:15", report.Timeout},
		{"waiting", wait, "exit empty", "", report.Exit},
		{"a timeout while waiting", wait, "exit timeout", "record all:15", report.Timeout},
		{"a custom cancel while waiting", wait, "exit note", "record all:15", report.Canceled},
		{"nothing is kept after a fatal signal", keep, "die timer", "record all:15", report.Signal},
		{"keeping", keep, "exit timer", "record offer", report.Exit},
		{"nothing is kept after a cancel", keep, "note exit timer", "record all:15", report.Canceled},
	} {
		policy := Policy{Linger: time.Millisecond, Grace: time.Minute, StopSignal: syscall.SIGTERM}
		c.change(&policy)
		trial := newTrial(policy)
		for event := range strings.FieldsSeq(c.events) {
			trial.apply(event)
		}
		if acts := strings.Join(trial.world.acts, " "); acts != c.acts || trial.Cause() != c.cause {
			t.Errorf("%s: did %q for %s, want %q for %s", c.name, acts, trial.Cause(), c.acts, c.cause)
		}
	}
}

func TestAnyOrderOfEvents(t *testing.T) {
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		_ = seed.Set("1")
		_ = flag.Set("rapid.checks", "5000")
	}
	rapid.Check(t, func(t *rapid.T) {
		policy := Policy{
			StopSignal:  syscall.SIGTERM,
			Linger:      rapid.SampledFrom([]time.Duration{0, time.Second}).Draw(t, "linger"),
			Grace:       rapid.SampledFrom([]time.Duration{0, time.Minute}).Draw(t, "grace"),
			LeaderFirst: rapid.Bool().Draw(t, "leader first"),
			Leftovers:   rapid.SampledFrom([]Leftovers{Kill, Wait, Keep}).Draw(t, "leftovers"),
		}
		trial := newTrial(policy)
		trial.world.dying = rapid.Bool().Draw(t, "dying")

		var first report.Reason
		var exited, stopped bool
		for _, event := range rapid.SliceOfN(rapid.SampledFrom(events), 0, 12).Draw(t, "events") {
			if trial.Done() || (event == "exit" && exited) || (event == "timer" && trial.world.timer < 0) || (event == "empty" && !exited) {
				continue // these cannot happen
			}
			trial.apply(event)
			exited = exited || event == "exit"
			stopped = stopped || slices.Contains([]string{"timeout", "request", "interrupt", "kill"}, event) || (exited && trial.Cause() == report.Canceled)
			if first == "" || (first == report.Exit && policy.Leftovers != Kill) {
				first = trial.Cause()
			}
			if trial.Cause() != first {
				t.Fatalf("%s replaced the cause %s", trial.Cause(), first)
			}
		}

		// With nothing dying for good, timers alone must bring any ending to its close.
		began := trial.now
		for trial.world.timer >= 0 && !trial.Done() {
			trial.apply("timer")
		}
		if bound := policy.Linger + policy.Grace + KillLimit + time.Second; trial.now.Sub(began) > bound {
			t.Fatalf("it took %v", trial.now.Sub(began))
		}
		if (stopped || (exited && policy.Leftovers == Kill)) && !trial.Done() {
			t.Fatalf("it never finished, having done %v", trial.world.acts)
		}
		acts := strings.Join(trial.world.acts, " ")
		_, afterKill, _ := strings.Cut(acts, "kill")
		if strings.Count(acts, "all:") > 1 || strings.Count(acts, "leader:") > 1 || afterKill != "" || (acts != "" && !strings.HasPrefix(acts, "record")) {
			t.Fatalf("it did %q", acts)
		}
	})
}
