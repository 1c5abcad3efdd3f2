// Package ending decides how a workload ends. Every cause enters one state
// machine, which makes no system call and reads no clock:
//
//	running ──leader exits──> lingering ──> waiting    (policies Wait and Keep)
//	   │                          │            │
//	   └────────── stop ──────────┴────────────┴──> stopping ──> killing
//
// From any state, an empty tree leads to done.
package ending

import (
	"syscall"
	"time"

	"github.com/contain/contain/report"
)

const (
	// repeatAfter separates a repeated stop request from one signal delivered twice.
	repeatAfter = time.Second

	// Rounds of killing begin firstRound apart, and slow down to slowestRound.
	firstRound   = 20 * time.Millisecond
	slowestRound = 500 * time.Millisecond

	// patience is how long killing goes on with no process dying.
	patience = 5 * time.Second

	// KillLimit is how long killing goes on at most.
	KillLimit = time.Minute
)

// Leftovers says what becomes of the other processes when the leader exits by itself.
type Leftovers int

// The policies. Whether leftovers count as a failure is the host's business.
const (
	Kill Leftovers = iota
	Wait
	Keep
)

// A Policy is the configuration of a [Machine].
type Policy struct {
	Linger      time.Duration
	Grace       time.Duration // 0 kills at once
	StopSignal  syscall.Signal
	LeaderFirst bool // the others are signalled once the leader has gone
	Leftovers   Leftovers
}

// A Target selects processes of the workload.
type Target int

// The targets.
const (
	Everyone Target = iota
	Leader
)

// A World carries out a [Machine]'s decisions.
type World interface {
	// RecordLeftovers notes who is alive, before anyone is signalled.
	RecordLeftovers(cause report.Reason)
	// Signal sends sig, and then SIGCONT, to the target.
	Signal(target Target, sig syscall.Signal)
	// Kill makes one attempt, counted from 0, to kill everyone. It reports
	// whether any process has died since the attempt before.
	Kill(round int) (progress bool)
	// OfferRelease tells the host that it may leave the leftovers running.
	OfferRelease()
	// SetTimer asks for one call of [Machine.TimerFired], replacing any earlier request.
	SetTimer(time.Duration)
}

type state int

const (
	running state = iota
	lingering
	waiting
	stopping
	killing
	done
)

// A Machine is the ending of one workload. Its methods are the events.
type Machine struct {
	policy Policy
	world  World

	state       state
	cause       report.Reason
	provisional bool // the workload outlasts its leader, so something else may yet end it
	leaderGone  bool
	signal      syscall.Signal
	requested   time.Time // of the first stop request

	round            int
	elapsed, stalled time.Duration // in killing
}

// New returns the machine of a workload whose leader is running.
func New(policy Policy, world World) *Machine {
	return &Machine{policy: policy, world: world, signal: policy.StopSignal}
}

// Cause returns the reason for the ending, or "" if there is none yet.
func (m *Machine) Cause() report.Reason { return m.cause }

// Ending reports whether the stop or the kill has begun.
func (m *Machine) Ending() bool { return m.state >= stopping }

// Done reports whether the tree is empty, or killing it has been given up.
func (m *Machine) Done() bool { return m.state == done }

// Note records a cause, and leaves stopping the leader to someone else. The
// rest is stopped once the leader has gone, whatever the policy for leftovers.
func (m *Machine) Note(cause report.Reason) {
	m.blame(cause)
	if m.state == waiting {
		m.Stop(cause)
	}
}

// LeaderExited reports the leader's end; how is its cause if there is no other.
func (m *Machine) LeaderExited(how report.Reason) {
	m.leaderGone = true
	switch {
	case m.state == running:
		if m.cause == "" {
			m.cause, m.provisional = how, how == report.Exit && m.policy.Leftovers != Kill
		}
		if m.provisional && m.policy.Leftovers == Wait {
			m.state = waiting
			return
		}
		m.state = lingering
		m.world.SetTimer(m.policy.Linger)
	case m.state == stopping && m.policy.LeaderFirst:
		m.world.Signal(Everyone, m.signal)
	}
}

// Stop begins a graceful ending, unless one has begun.
func (m *Machine) Stop(cause report.Reason) {
	if m.Ending() {
		return
	}
	if m.policy.Grace == 0 {
		m.Kill(cause)
		return
	}
	m.blame(cause)
	m.world.RecordLeftovers(m.cause)
	m.state = stopping
	if m.policy.LeaderFirst && !m.leaderGone {
		m.world.Signal(Leader, m.signal)
	} else {
		m.world.Signal(Everyone, m.signal)
	}
	m.world.SetTimer(m.policy.Grace)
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
	if m.state >= killing {
		return
	}
	if !m.Ending() {
		m.blame(cause)
		m.world.RecordLeftovers(m.cause)
	}
	m.state = killing
	m.killAgain()
}

// TimerFired reports that the time given to [World.SetTimer] has passed.
func (m *Machine) TimerFired() {
	switch m.state {
	case lingering:
		if !m.provisional {
			m.Stop(m.cause)
			return
		}
		m.state = waiting
		m.world.RecordLeftovers(m.cause)
		m.world.OfferRelease()
	case stopping:
		m.Kill(m.cause)
	case killing:
		m.killAgain()
	case running, waiting, done:
	}
}

// Emptied reports that every process, the leader too, is dead and reaped.
func (m *Machine) Emptied() { m.state = done }

func (m *Machine) blame(cause report.Reason) {
	if m.state != done && (m.cause == "" || m.provisional) {
		m.cause, m.provisional = cause, false
	}
}

func (m *Machine) killAgain() {
	if m.world.Kill(m.round) {
		m.stalled = 0
	}
	if m.stalled >= patience || m.elapsed >= KillLimit {
		m.state = done
		return
	}
	pause := min(firstRound+m.elapsed, slowestRound)
	m.round++
	m.elapsed += pause
	m.stalled += pause
	m.world.SetTimer(pause)
}
