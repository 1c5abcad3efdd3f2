package ending

import (
	"fmt"
	"math"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// A recorder is a world that writes down what it is asked to do.
type recorder struct {
	acts          []string
	timer, sample time.Duration
}

func (r *recorder) Look()                      { r.acts = append(r.acts, "look") }
func (r *recorder) Kill()                      { r.acts = append(r.acts, "kill") }
func (r *recorder) OfferRelease()              { r.acts = append(r.acts, "offer") }
func (r *recorder) AskSilence()                { r.acts = append(r.acts, "ask") }
func (r *recorder) Hurry(report.Reason)        {}
func (r *recorder) SetTimer(d time.Duration)   { r.timer = d }
func (r *recorder) Sample(after time.Duration) { r.sample = after }

func (r *recorder) Signal(target Target, sig syscall.Signal) {
	r.acts = append(r.acts, fmt.Sprintf("%s:%d", []string{"all", "leader"}[target], sig))
}

// A trial feeds a machine events by name.
type trial struct {
	*Machine
	world *recorder
	now   time.Time
}

func (t *trial) apply(event string) {
	switch event {
	case "exit":
		t.LeaderExited(report.Exit)
	case "die":
		t.LeaderExited(report.Signal)
	case "seen":
		t.Looked(1)
	case "nobody":
		t.Looked(0)
	case "ready":
		t.Ready()
	case "late":
		t.Late()
	case "sample":
		t.now = t.now.Add(t.world.sample)
		t.Sampled(wire.Sample{}, t.now)
	case "silent":
		t.Heard(math.MaxInt64, 0, t.now)
	case "output":
		t.Heard(time.Second, 0, t.now)
	case "suspended":
		t.Heard(math.MaxInt64, time.Minute, t.now)
	case "resume":
		t.Resumed(t.now.Add(t.world.sample / 2))
	case "timer":
		t.now = t.now.Add(t.world.timer)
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
	type settings struct {
		wire.Policy
		starting bool
	}
	usual := func(*settings) {}
	wait := func(s *settings) { s.Leftovers = wire.Wait }
	keep := func(s *settings) { s.Leftovers = wire.Keep }
	starting := func(s *settings) { s.starting = true }
	for _, c := range []struct {
		name         string
		change       func(*settings)
		events, acts string
		reason       report.Reason
	}{
		{"a clean exit", usual, "exit empty", "", report.Exit},
		{"leftovers", usual, "exit timer seen timer", "look all:15 kill", report.Exit},
		{"a tree that is about to be empty", usual, "exit timer nobody timer nobody empty", "look look", report.Exit},
		{"a walk that is stuck", usual, "timeout timer timer", "look all:15 kill", report.Timeout},
		{"a timeout while lingering", usual, "exit timeout seen", "look all:15", report.Exit},
		{"grace outlasts the leader", usual, "timeout seen exit", "look all:15", report.Timeout},
		{"one signal delivered twice", usual, "interrupt seen interrupt", "look all:2", report.Canceled},
		{"a repeated request", usual, "request seen later request", "look all:15 kill", report.Canceled},
		{"a first request during the grace", usual, "timeout seen later interrupt", "look all:15", report.Timeout},
		{"no grace", func(s *settings) { s.Grace = 0 }, "timeout seen", "look kill", report.Timeout},
		{"the leader first", func(s *settings) { s.LeaderFirst = true }, "timeout seen exit", "look leader:15 all:15", report.Timeout},
		{"waiting", wait, "exit empty", "", report.Exit},
		{"a timeout while waiting", wait, "exit timeout seen", "look all:15", report.Timeout},
		{"a custom cancel while waiting", wait, "exit note seen", "look all:15", report.Canceled},
		{"nothing is kept after a fatal signal", keep, "die timer seen", "look all:15", report.Signal},
		{"keeping", keep, "exit timer seen", "look offer", report.Exit},
		{"nothing to keep", keep, "exit timer nobody empty", "look", report.Exit},
		{"nothing is kept after a cancel", keep, "note exit timer seen", "look all:15", report.Canceled},

		{"idle", usual, "sample silent seen", "ask look all:15", report.Idle},
		{"output is not idleness", usual, "sample output", "ask", ""},
		{"nor is a suspended host", usual, "sample suspended", "ask", ""},
		{"nor a pause", usual, "resume sample", "", ""},

		{"ready in time", starting, "ready late", "", ""},
		{"ready too late", starting, "late ready seen", "look all:15", report.NotReady},
		{"an exit before readiness", starting, "exit empty", "", report.NotReady},
		{"last words that make it ready", starting, "exit empty ready", "", report.Exit},
	} {
		s := settings{Policy: wire.Policy{Linger: time.Millisecond, Grace: time.Minute, StopSignal: syscall.SIGTERM}}
		c.change(&s)
		world := &recorder{}
		trial := &trial{New(s.Policy, s.starting, world), world, time.Unix(1, 0)}
		trial.Watch(wire.Idle{Timeout: time.Hour, Output: true}, wire.Limits{}, trial.now)
		for event := range strings.FieldsSeq(c.events) {
			trial.apply(event)
		}
		if acts := strings.Join(world.acts, " "); acts != c.acts || trial.Reason() != c.reason {
			t.Errorf("%s: did %q for %s, want %q for %s", c.name, acts, trial.Reason(), c.acts, c.reason)
		}
	}
}
