package supervisor

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/backend"
	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/supervisor/ending"
	"github.com/contain/contain/internal/sys/descriptor"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// These tests run the real loop, on a fake clock, between a host and a tree that
// are played. The integration tests do the same with real processes.

const (
	deadline = time.Minute
	grace    = 5 * time.Second
	hookTime = 10 * time.Second
	forever  = 24 * time.Hour
)

// A scenario is a workload, and what happens to it in which order.
type scenario struct {
	leftovers config.Leftovers
	starting  bool          // it has to become ready
	idle      bool          // it has an idle timeout, and prints nothing
	delivers  bool          // the host has output to deliver
	hook      time.Duration // that a command before the stop takes, if there is one
	limited   bool          // it has a sampled limit on memory
	summary   bool          // it is recorded
	inJob     bool          // it is a command in a job
	tree      temper
	events    []string
}

// A temper is how a tree responds.
type temper int

const (
	obedient  temper = iota // it dies of the stop signal
	stubborn                // only of the kill
	immortal                // not at all
	invisible               // not at all, and cannot be seen
	stuck                   // of the kill, and no walk of it ever returns
	tempers
	fleeting // by itself, just after it has been listed
)

var (
	treeEvents = []string{"leader exits", "all exit", "out of memory", "memory grows"}
	hostEvents = []string{"stop", "kill", "cancel", "ready", "inspect", "release"}
	clockTicks = []string{"a moment passes", "the deadline passes"}
	jobEvents  = []string{"job stops", "job is killed", "guest dies"}
	mishaps    = []string{"host stalls", "host dies"}
	allEvents  = slices.Concat(treeEvents, hostEvents, clockTicks)
)

// TestEveryOrder delivers any two events in either order, and stalls or kills the
// host before, between and after them; and any three, with a mishap at one of those places.
func TestEveryOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, a := range allEvents {
		for _, b := range allEvents {
			for at := range 3 * len(mishaps) {
				simulate(t, draw(random, slices.Insert([]string{a, b}, at%3, mishaps[at/3])))
			}
			for _, c := range allEvents {
				simulate(t, draw(random, slices.Insert([]string{a, b, c}, random.IntN(4), mishaps[random.IntN(2)])))
			}
		}
	}
}

// TestEveryOrderInAJob puts each event of a job before, between and after any two others.
func TestEveryOrderInAJob(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 3))
	for _, a := range slices.Concat(allEvents, mishaps) {
		for _, b := range slices.Concat(allEvents, jobEvents) {
			for at := range 3 * len(jobEvents) {
				s := draw(random, slices.Insert([]string{a, b}, at%3, jobEvents[at/3]))
				s.inJob = true
				simulate(t, s)
			}
		}
	}
}

// TestLongOrders shuffles all the events, some of which then arrive at the same instant.
func TestLongOrders(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 2))
		events := slices.Concat(allEvents, mishaps[:random.IntN(3)], []string{"at once", "at once", "at once", "host resumes"})
		random.Shuffle(len(events), func(i, j int) { events[i], events[j] = events[j], events[i] })
		simulate(t, draw(random, events))
	}
}

// On a busy machine a filter can finish between being listed and the arrival of the list.
func TestWhoFinishesDuringALookIsNoLeftover(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tree := &playedTree{temper: fleeting, events: make(chan backend.Event, 8)}
		host := &playedHost{requests: make(chan wire.Request, 64), dead: make(chan struct{})}
		start := &wire.Start{}
		start.Ending = config.Ending{Linger: time.Second, Grace: grace, StopSignal: syscall.SIGTERM}
		host.requests <- wire.Request{Start: start}
		tree.exit(false)
		time.AfterFunc(deadline, host.die)
		if err := newSupervisor(host, playedSystem{tree}).serve(); err != nil || len(host.outcomes) != 1 {
			t.Fatalf("%d outcomes, and %v", len(host.outcomes), err)
		}
		if result := host.outcomes[0].Report; result.LeftoverCount != 0 {
			t.Errorf("the leftovers are %+v", result.Leftovers)
		}
		host.die()
	})
}

func draw(random *rand.Rand, events []string) scenario {
	oneIn := func(n int) bool { return random.IntN(n) == 0 }
	s := scenario{leftovers: config.Leftovers(random.IntN(4)), tree: temper(random.IntN(int(tempers))), events: events}
	s.starting, s.idle, s.delivers = oneIn(4) && s.leftovers != config.Keep, oneIn(4), oneIn(2)
	s.hook, s.summary = []time.Duration{0, time.Second, forever}[random.IntN(3)], oneIn(30)
	s.limited, s.inJob = slices.Contains(events, "memory grows") && oneIn(3), oneIn(3)
	return s
}

func simulate(t *testing.T, s scenario) {
	t.Helper()
	log := newLog(t)
	defer log.Close()
	summary := newLog(t)
	defer summary.Close()
	forever := forever
	if s.limited || s.summary { // it is surveyed all the while
		forever = 2 * deadline
	}
	synctest.Test(t, func(t *testing.T) {
		tree := &playedTree{temper: s.tree, events: make(chan backend.Event, 8), unstick: make(chan struct{})}
		host := &playedHost{requests: make(chan wire.Request, 64), dead: make(chan struct{}), scenario: s}
		events, _ := descriptor.Copy(int(log.Fd()), "events")
		start := &wire.Start{Journal: wire.Journal{Events: events}, Delivers: s.delivers}
		start.Timeout, start.Ending = deadline, config.Ending{Linger: time.Second, Grace: grace, StopSignal: syscall.SIGTERM, Leftovers: s.leftovers}
		if s.starting {
			start.Ready = &config.Readiness{Timeout: deadline / 2}
		}
		if s.idle {
			start.Idle = config.Idle{Timeout: deadline / 3, On: config.Output}
		}
		if s.hook > 0 {
			start.Ending.BeforeStop, start.BeforeStop, tree.hookTakes = hookTime, "hook", s.hook
		}
		if s.limited {
			start.Limits.Memory = playedLimit
		}
		if s.summary {
			start.Diagnosis.Summary.Report, _ = descriptor.Copy(int(summary.Fd()), "summary")
		}
		host.requests <- wire.Request{Start: start}
		served := make(chan error, 1)
		began := time.Now()
		launcher := newPlayedLauncher(tree)
		go func() {
			if s.inJob {
				launcher.job().serve(host)
				served <- nil
			} else {
				served <- newSupervisor(host, playedSystem{tree}).serve()
			}
		}()
		synctest.Wait()
		for i, event := range s.events {
			play(event, host, launcher)
			if slices.Contains(jobEvents, event) { // which ends even what was kept
				time.Sleep(2*ending.WalkPatience + grace + time.Second)
				synctest.Wait()
				if !tree.emptyOrAttacked() {
					t.Fatalf("%+v: the command went on after %q", s, event)
				}
			}
			if event == "memory grows" && s.limited && s.tree != stuck {
				time.Sleep(time.Second + 2*ending.WalkPatience)
				synctest.Wait()
				if !tree.emptyOrAttacked() {
					t.Fatalf("%+v: the sampled limit was not held", s)
				}
			}
			if i+1 == len(s.events) || s.events[i+1] != "at once" {
				synctest.Wait()
			}
		}

		// Whatever state the host is in, the deadline must have been acted on.
		time.Sleep(time.Until(began.Add(deadline + 2*ending.WalkPatience + hookTime + grace + time.Second)))
		synctest.Wait()
		if kept := host.kept() || slices.ContainsFunc(readLog(t, log), isKept); !kept && !tree.emptyOrAttacked() {
			t.Fatalf("%+v: the deadline did not fire", s)
		}
		host.resume()
		time.Sleep(forever)
		tree.exit(true) // what was kept
		time.Sleep(forever)
		host.die()
		time.Sleep(forever)
		select {
		case <-served:
		default:
			t.Fatalf("%+v: the supervisor has not exited", s)
		}
		close(tree.unstick)
		synctest.Wait()
		if written, _ := io.ReadAll(io.NewSectionReader(summary, 0, 1<<20)); s.summary && bytes.Count(written, []byte("###")) != 1 {
			t.Fatalf("%+v: the summary is %q", s, written)
		}
		if problem := judge(s, host, tree, readLog(t, log)); problem != "" {
			t.Fatalf("%+v: %s", s, problem)
		}
	})
}

func play(event string, host *playedHost, launcher *playedLauncher) {
	switch tree := launcher.tree; event {
	case "job stops":
		launcher.stop()
	case "job is killed":
		launcher.kill()
	case "guest dies":
		tree.send(backend.Event{Orphaned: true})
	case "leader exits", "all exit":
		tree.exit(event == "all exit")
	case "out of memory":
		tree.send(backend.Event{Exceeded: report.OOM})
	case "memory grows":
		tree.memory.Store(playedLimit + 1)
	case "stop":
		host.request(wire.Request{Stop: &wire.Stop{Reason: report.Canceled}})
	case "kill":
		host.request(wire.Request{Stop: &wire.Stop{Reason: report.Canceled, Manner: wire.Forced}})
	case "cancel":
		host.request(wire.Request{Stop: &wire.Stop{Reason: report.Canceled, Manner: wire.Noted}})
	case "ready":
		host.request(wire.Request{Ready: true})
	case "inspect":
		host.request(wire.Request{Inspect: &wire.Inspect{Members: true}})
	case "release":
		host.request(wire.Request{Release: &wire.Release{}})
	case "a moment passes":
		time.Sleep(2 * time.Second)
	case "the deadline passes":
		time.Sleep(deadline)
	case "host stalls":
		host.stall()
	case "host resumes":
		host.resume()
	case "host dies":
		host.die()
	}
}

// judge returns what is wrong with how a scenario ended.
func judge(s scenario, host *playedHost, tree *playedTree, events []report.Event) string {
	var results []report.Report
	causes := map[report.Reason]bool{}
	for _, event := range events {
		if event.Kind == report.EventFinished {
			results = append(results, *event.Report)
		} else if event.Reason != "" {
			causes[event.Reason] = true
		}
	}
	switch {
	case len(host.outcomes) > 1:
		return "the host was given two results"
	case len(results) != 1 || events[len(events)-1].Kind != report.EventFinished:
		return fmt.Sprintf("%d results were written, among %+v", len(results), events)
	}
	result := results[0]
	if len(host.outcomes) == 1 {
		written, _ := json.Marshal(result)
		if told, _ := json.Marshal(host.outcomes[0].Report); !bytes.Equal(written, told) {
			return fmt.Sprintf("%s was written, and the host told %s", written, told)
		}
	}
	if result.Reason == report.NotReady && causes[report.Exit] { // the leader's exit is why
		causes = nil
	}
	lost := result.Reason == report.SupervisorLost && slices.Contains(s.events, "guest dies")
	delete(causes, result.Reason)
	if lost && len(causes) == 1 { // it outweighs the first cause
		causes = nil
	}
	switch {
	case result.Reason == "" || len(causes) > 0:
		return fmt.Sprintf("the reason is %q, and there were also %v", result.Reason, causes)
	case !result.Kept && result.SurvivorCount == 0 && !tree.emptyAtClose:
		return "a success without an empty tree"
	case tree.hooks.Load() > 1 || tree.hookRunning.Load():
		return "the hook ran twice, or was left running"
	case (result.BeforeStop != nil && !wire.TimedOut(result.Reason) && !lost) || (tree.hooks.Load() == 1 && result.BeforeStop == nil):
		return "it is wrong about the hook"
	case tree.stoppedDuringHook.Load():
		return "the stop signal did not wait for the hook"
	case s.limited && (result.Guarantees.LimitsEnforced || result.Sampled == nil):
		return "a sampled limit passes for an enforced one"
	case result.Killed != tree.killed && !result.Kept && !tree.emptyAtClose:
		return "it is wrong about the kill"
	}
	return ""
}

func isKept(event report.Event) bool { return event.Report != nil && event.Report.Kept }

func newLog(t *testing.T) *os.File {
	fd, err := unix.MemfdCreate("events", unix.MFD_CLOEXEC)
	if err != nil {
		t.Fatal(err)
	}
	return os.NewFile(uintptr(fd), "events")
}

func readLog(t *testing.T, log *os.File) (events []report.Event) {
	for lines := json.NewDecoder(io.NewSectionReader(log, 0, 1<<20)); lines.More(); {
		var event report.Event
		if err := lines.Decode(&event); err != nil {
			t.Fatal(err)
		}
		events = append(events, event)
	}
	return events
}
