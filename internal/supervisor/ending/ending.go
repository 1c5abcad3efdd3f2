// Package ending decides how a workload ends. Every cause enters one state
// machine, which makes no system call and reads no clock:
//
//	running ──leader exits──> lingering ──> checking ──> waiting   (policies Wait and Keep)
//	   │                          │            │            │
//	   └────────── stop ──────────┴────────────┴────────────┴──> looking ──> stopping ──> killing
//
// Checking leads back to lingering while filters work through the leader's last output.
// After a timeout, hooking comes between looking and stopping if there is a
// command to run before the stop. From any state, an empty tree leads to done.
// So does killing that is given up.
package ending

import (
	"math"
	"syscall"
	"time"

	"github.com/contain/contain/internal/backend"
	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

const (
	// repeatAfter separates a repeated stop request from one signal delivered twice.
	repeatAfter = time.Second

	// WalkPatience is how long a walk of the tree may hold an ending up.
	WalkPatience = 3 * time.Second

	// A tree that is not yet empty, but shows no process, is most likely about to be.
	// It is looked at again up to maxChecks times, checkPause apart.
	maxChecks  = 50
	checkPause = 20 * time.Millisecond
)

// A Target selects processes of the workload.
type Target int

// The targets.
const (
	Everyone Target = iota
	Leader
	Writers  // those that keep a filter's input open
	Step     // all but the leader
	SameStep // those that were the Step, and their descendants
)

// A World carries out a [Machine]'s decisions. No method waits, or calls the machine.
type World interface {
	// Look notes who is alive, and leads to [Machine.Looked].
	Look()
	// StartHook runs the command that comes before the stop, and leads to [Machine.HookEnded].
	StartHook()
	// CallOffHook kills that command.
	CallOffHook()
	// Signal sends sig, and then SIGCONT, to the target, and leads to [Machine.Signalled].
	Signal(target Target, sig syscall.Signal)
	// Kill kills everyone, and leads to [Machine.Emptied] or [Machine.GaveUp].
	Kill()
	// OfferRelease tells the host that it may leave the leftovers running.
	OfferRelease()
	// Hurry tells the host to stop waiting for slow readers. It is sent once.
	Hurry(cause report.Reason)
	// SetTimer asks for one call of [Machine.TimerFired], replacing any earlier request.
	SetTimer(time.Duration)

	// Sample asks for one call of [Machine.Sampled], that long from now, replacing any earlier request.
	Sample(after time.Duration)
	// AskSilence leads to [Machine.Heard].
	AskSilence()
}

type state int

const (
	running state = iota
	lingering
	checking
	waiting
	looking
	hooking
	endingStep
	wrappingUp
	stopping
	killing
	done
)

// A Machine is the ending of one workload. Its methods are the events.
type Machine struct {
	policy config.Ending
	world  World

	state       state
	cause       report.Reason
	provisional bool // the workload outlasts its leader, so something else may yet end it
	leaderGone  bool
	starting    bool // it has yet to become ready
	hurried     bool
	forced      bool // there is to be no grace
	noHook      bool // it has run, or nobody would wait for it
	noWrapUp    bool // it has begun, or the leader is not wanted either
	empty       bool
	checks      int
	signal      syscall.Signal
	requested   time.Time // of the first stop request

	stopped bool // the stop signal or the kill has gone to more than the writers
	killed  bool

	overdue, returned bool // a check has taken too long; and then come back

	watch   watch
	filters filterWait
}

// New returns the machine of a workload whose leader is running. One that is
// starting fails unless it becomes [Machine.Ready].
func New(policy config.Ending, starting bool, world World) *Machine {
	return &Machine{policy: policy, world: world, starting: starting, signal: policy.StopSignal, forced: policy.Grace == 0}
}

// Cause returns the first cause of the ending, or "" if there is none yet.
func (m *Machine) Cause() report.Reason { return m.cause }

// Reason is the Cause as the result has it. What a leader said before it exited
// can still make it ready, so this may change until the result is written.
func (m *Machine) Reason() report.Reason {
	if m.starting && (m.cause == report.Exit || m.cause == report.Signal) {
		return report.NotReady
	}
	return m.cause
}

// Starting reports whether the workload has yet to become ready.
func (m *Machine) Starting() bool { return m.starting }

// Ending reports whether the stop or the kill has been decided.
func (m *Machine) Ending() bool { return m.state >= looking }

// Lingering reports whether the leader has gone, and the others are given time to finish or have done so unasked.
func (m *Machine) Lingering() bool { return m.state == lingering || (m.empty && !m.stopped) }

// Done reports whether the tree is empty, or killing it has been given up.
func (m *Machine) Done() bool { return m.state == done }

// Empty reports whether every process is proved dead. Nothing else is success.
func (m *Machine) Empty() bool { return m.empty }

// Unseen reports whether something outlived the leader that could not be seen.
// After a check that took too long that is presumed, unless it returns after all and no kill is needed.
func (m *Machine) Unseen() bool {
	return m.checks > maxChecks || (m.overdue && (!m.returned || m.killed))
}

// Ready reports that the workload is fit for use, and returns false if that is too late.
func (m *Machine) Ready() bool {
	m.starting = m.starting && m.cause == report.NotReady
	return !m.starting
}

// Late reports that the time for becoming ready has passed.
func (m *Machine) Late() {
	if m.starting {
		m.Stop(report.NotReady)
	}
}

// Note records a cause, and leaves stopping the leader to someone else. The
// rest is stopped once the leader has gone, whatever the policy for leftovers.
func (m *Machine) Note(cause report.Reason) {
	m.blame(cause)
	if m.leaderGone {
		m.Stop(cause)
	}
}

// LeaderExited reports the leader's end; how is its cause if there is no other.
func (m *Machine) LeaderExited(how report.Reason) {
	m.leaderGone = true
	switch {
	case m.state == running:
		if m.cause == "" {
			m.cause, m.provisional = how, how == report.Exit && m.policy.Leftovers.Stay()
		}
		if m.provisional && m.policy.Leftovers == config.Wait {
			m.state = waiting
			return
		}
		m.enter(lingering, m.policy.Linger)
	case m.sparingLeader():
		m.act()
	case m.state == stopping && m.policy.StopTarget == config.StopLeader:
		m.world.Signal(Everyone, m.signal)
	}
}

// Stop begins a graceful ending, unless one has begun.
func (m *Machine) Stop(cause report.Reason) {
	m.noWrapUp = m.noWrapUp || !isLimit(cause)
	m.blame(cause)
	if !wire.TimedOut(cause) {
		m.skipHook()
	}
	if m.sparingLeader() && !isLimit(cause) {
		m.act()
	}
	if m.Ending() {
		return
	}
	if m.state != checking { // in which a look is under way
		m.world.Look()
	}
	m.enter(looking, WalkPatience)
}

// Request is somebody's wish to stop, with sig as the stop signal unless that
// is 0. Repeating it skips the rest of the grace.
func (m *Machine) Request(sig syscall.Signal, now time.Time) {
	if m.requested.IsZero() {
		m.requested = now
	}
	if sig != 0 && !m.Ending() {
		m.signal = sig
	}
	if now.Sub(m.requested) >= repeatAfter {
		m.Kill(report.Canceled)
	} else {
		m.Stop(report.Canceled)
	}
}

// Kill ends the workload with no grace, or no more of it.
func (m *Machine) Kill(cause report.Reason) {
	if m.sparingLeader() && isLimit(cause) {
		m.killStep()
		return
	}
	m.forced, m.noHook = true, true
	m.Stop(cause)
	if m.state == stopping {
		m.kill()
	}
}

// Looked reports how many living processes were seen, and how the filters among them stand.
func (m *Machine) Looked(count int, filters backend.Filters) {
	m.returned = m.overdue
	if (m.state == checking || m.state == looking) && m.awaitsFilters(filters) {
		m.enter(lingering, filterPause)
		return
	}
	if m.state == checking && count == 0 {
		if m.checks++; !m.Unseen() {
			m.enter(lingering, checkPause)
			return
		}
	}
	if m.state == checking || m.state == looking {
		m.act()
	}
}

// Signalled reports that the first stop signal has gone out, which begins the grace.
func (m *Machine) Signalled() {
	if m.state == stopping {
		m.world.SetTimer(m.policy.Grace)
	}
}

// TimerFired reports that the time given to [World.SetTimer] has passed.
func (m *Machine) TimerFired() {
	switch m.state {
	case lingering:
		m.world.Look()
		m.enter(checking, WalkPatience)
	case checking:
		m.overdue = true
		m.act()
	case looking:
		m.act()
	case hooking:
		m.skipHook()
	case endingStep:
		m.killStep()
		m.enter(wrappingUp, m.policy.WrapUp)
	case wrappingUp:
		m.act()
	case stopping:
		m.kill()
	case killing:
		m.GaveUp()
	case running, waiting, done:
	}
}

// Emptied reports that every process, the leader too, is dead and reaped.
func (m *Machine) Emptied() { m.state, m.empty = done, m.empty || m.state != done }

// GaveUp reports that killing has stopped helping.
func (m *Machine) GaveUp() { m.state = done }

// act takes the next step of the ending, once the tree has been listed or that has taken too long.
func (m *Machine) act() {
	if m.provisional {
		m.state = waiting
		m.world.OfferRelease()
		return
	}
	if m.startHook() || m.endStep() {
		return
	}
	if m.stopped = true; m.forced {
		m.kill()
		return
	}
	target := Everyone
	if m.policy.StopTarget == config.StopLeader && !m.leaderGone {
		target = Leader
	}
	m.world.Signal(target, m.signal)
	m.enter(stopping, min(m.policy.Grace, math.MaxInt64/2)+WalkPatience)
}

func (m *Machine) kill() {
	m.killed = true
	m.world.Kill()
	m.enter(killing, wire.KillLimit)
}

func (m *Machine) enter(next state, limit time.Duration) {
	m.state = next
	m.world.SetTimer(limit)
}

func (m *Machine) blame(cause report.Reason) {
	if m.state != done && (m.cause == "" || m.provisional) {
		m.cause, m.provisional = cause, false
	}
	if !m.hurried {
		m.hurried = true
		m.world.Hurry(cause)
	}
}
