package ending

import (
	"fmt"
	"math"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/contain/contain/internal/backend"
	"github.com/contain/contain/internal/config"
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
func (r *recorder) StartHook()                 { r.acts = append(r.acts, "hook") }
func (r *recorder) CallOffHook()               { r.acts = append(r.acts, "call-off") }
func (r *recorder) Hurry(report.Reason)        {}
func (r *recorder) SetTimer(d time.Duration)   { r.timer = d }
func (r *recorder) Sample(after time.Duration) { r.sample = after }

func (r *recorder) Signal(target Target, sig syscall.Signal) {
	r.acts = append(r.acts, fmt.Sprintf("%s:%d", []string{"all", "leader", "writers", "step", "same-step"}[target], sig))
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
		t.Looked(1, backend.Filters{})
	case "nobody":
		t.Looked(0, backend.Filters{})
	case "ready":
		t.Ready()
	case "late":
		t.Late()
	case "sample":
		t.now = t.now.Add(t.world.sample)
		t.Sampled(wire.Sample{}, t.now)
	case "at-limits":
		t.Sampled(wire.Sample{Survey: &wire.Survey{Memory: 100, Tasks: 10}}, t.now)
	case "much-memory":
		t.Sampled(wire.Sample{Survey: &wire.Survey{Memory: 101, Tasks: 10}}, t.now)
	case "many-tasks":
		t.Sampled(wire.Sample{Survey: &wire.Survey{Memory: 100, Tasks: 11}}, t.now)
	case "hooked":
		t.HookEnded()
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
		config.Ending
		starting bool
		limits   wire.Limits
	}
	hook := func(s *settings) { s.BeforeStop = time.Minute }
	limited := func(s *settings) { s.limits = wire.Limits{Memory: 100, Tasks: 10} }
	wrapUp := func(s *settings) { s.WrapUp = time.Hour }
	usual := func(*settings) {}
	wait := func(s *settings) { s.Leftovers = config.Wait }
	keep := func(s *settings) { s.Leftovers = config.Keep }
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
		{"the leader first", func(s *settings) { s.StopTarget = config.StopLeader }, "timeout seen exit", "look leader:15 all:15", report.Timeout},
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

		{"the stop waits for the hook", hook, "timeout seen timeout exit", "look hook", report.Timeout},
		{"and follows it", hook, "timeout seen hooked hooked timer", "look hook all:15 kill", report.Timeout},
		{"a hook that takes too long", hook, "timeout seen timer hooked", "look hook call-off all:15", report.Timeout},
		{"a hook after idleness", hook, "sample silent seen hooked", "ask look hook all:15", report.Idle},
		{"a hook with no grace", func(s *settings) { hook(s); s.Grace = 0 }, "timeout seen hooked", "look hook kill", report.Timeout},
		{"a request during the hook", hook, "timeout seen request", "look hook call-off all:15", report.Timeout},
		{"a kill during the hook", hook, "timeout seen kill", "look hook call-off kill", report.Timeout},
		{"a request before the hook", hook, "timeout request seen", "look all:15", report.Timeout},
		{"no hook without a timeout", hook, "request timeout seen", "look all:15", report.Canceled},
		{"nor for leftovers", hook, "exit timeout seen", "look all:15", report.Exit},

		{"at the sampled limits", limited, "at-limits", "", ""},
		{"too much memory", limited, "much-memory seen much-memory", "look kill", report.OOM},
		{"too many tasks", limited, "many-tasks seen", "look kill", report.PIDs},
		{"too much memory in the grace", limited, "timeout seen much-memory", "look all:15 kill", report.Timeout},
		{"or during the hook", func(s *settings) { hook(s); limited(s) }, "timeout seen much-memory", "look hook call-off kill", report.Timeout},
		{"a survey with no limits", usual, "much-memory many-tasks", "", ""},

		{"a limit ends the step, and later the leader", wrapUp, "timeout seen timer timer timer", "look step:15 same-step:9 all:15 kill", report.Timeout},
		{"a leader that wraps up", wrapUp, "timeout seen exit", "look step:15 all:15", report.Timeout},
		{"a step that is out of memory", wrapUp, "kill seen kill timer kill exit", "look step:9 same-step:9 same-step:9 step:9 all:15", report.OOM},
		{"a request while wrapping up", wrapUp, "timeout seen timer request", "look step:15 same-step:9 all:15", report.Timeout},
		{"no wrapping up after a request", wrapUp, "timeout request seen", "look all:15", report.Timeout},
		{"nor without a leader", func(s *settings) { wrapUp(s); wait(s) }, "exit timeout seen", "look all:15", report.Timeout},
		{"the hook comes before the step ends", func(s *settings) { wrapUp(s); hook(s) }, "timeout seen hooked", "look hook step:15", report.Timeout},

		{"ready in time", starting, "ready late", "", ""},
		{"ready too late", starting, "late ready seen", "look all:15", report.NotReady},
		{"an exit before readiness", starting, "exit empty", "", report.NotReady},
		{"last words that make it ready", starting, "exit empty ready", "", report.Exit},
	} {
		s := settings{Ending: config.Ending{Linger: time.Millisecond, Grace: time.Minute, StopSignal: syscall.SIGTERM}}
		c.change(&s)
		world := &recorder{}
		trial := &trial{New(s.Ending, s.starting, world), world, time.Unix(1, 0)}
		trial.Watch(config.Idle{Timeout: time.Hour, On: config.Output}, s.limits, trial.now)
		for event := range strings.FieldsSeq(c.events) {
			trial.apply(event)
		}
		if acts := strings.Join(world.acts, " "); acts != c.acts || trial.Reason() != c.reason {
			t.Errorf("%s: did %q for %s, want %q for %s", c.name, acts, trial.Reason(), c.acts, c.reason)
		}
	}
}

func TestSlowLookThatFindsNobodyInventsNoLeftover(t *testing.T) {
	for _, c := range []struct{ returns, empties, unseen bool }{{true, true, false}, {false, true, true}, {true, false, true}} {
		m := New(config.Ending{Linger: time.Millisecond, Grace: time.Second, StopSignal: syscall.SIGTERM}, false, &recorder{})
		m.LeaderExited(report.Exit)
		m.TimerFired() // the linger
		m.TimerFired() // the patience with the look
		if c.returns {
			m.Looked(0, backend.Filters{})
		}
		if !c.empties {
			m.TimerFired() // the grace
		}
		if m.Emptied(); m.Unseen() != c.unseen {
			t.Errorf("%+v: Unseen = %t", c, m.Unseen())
		}
	}
}

func TestWaitForFilters(t *testing.T) {
	const looksASecond = int(time.Second / filterPause)
	idle, working := backend.Filters{Count: 1}, backend.Filters{Count: 1, Working: true}
	held := backend.Filters{Count: 1, Writers: []int{3}}
	for _, c := range []struct {
		name        string
		first, then backend.Filters
		leftovers   config.Leftovers
		looks       int // after which it is no longer waited for
		cut         bool
		last        string
	}{
		{"one that only holds a pipe", idle, idle, config.Kill, 2, false, "all:15"},
		{"one that was not started with &", idle, backend.Filters{Count: 1, Foreground: true}, config.Kill, looksASecond + 1, false, "all:15"},
		{"one that has worked, and rests", working, idle, config.Kill, looksASecond + 2, false, "all:15"},
		{"one that is no longer seen", working, backend.Filters{}, config.Kill, 3, false, "all:15"},
		{"one that never reads", idle, backend.Filters{Count: 1, Unread: true}, config.Kill, 5*looksASecond + 1, true, "all:15"},
		{"one that never finishes", working, working, config.Kill, 60*looksASecond + 1, true, "all:15"},
		{"a writer that will not die", held, held, config.Kill, looksASecond + 3, false, "writers:9 all:15"},
		{"a writer that is kept", held, held, config.Keep, 1, false, "offer"},
		{"one that is kept, and never finishes", working, working, config.Keep, 60*looksASecond + 1, false, "offer"},
		{"one that waits for its reader", working, backend.Filters{Count: 1, Blocked: true}, config.Kill, 10000, false, "look"},
	} {
		world := &recorder{}
		m := New(config.Ending{Linger: time.Millisecond, Grace: time.Second, StopSignal: syscall.SIGTERM, Leftovers: c.leftovers}, false, world)
		m.LeaderExited(report.Exit)
		looks := 0
		for filters := c.first; m.Lingering() && looks < 10000; filters = c.then {
			m.TimerFired()
			m.Looked(2, filters)
			looks++
		}
		if acts := strings.Join(world.acts, " "); looks != c.looks || m.CutShort() != c.cut || !strings.HasSuffix(acts, c.last) {
			t.Errorf("%s: %d looks, cut short: %t, ending with %q", c.name, looks, m.CutShort(), acts[max(0, len(acts)-40):])
		}
	}
}
