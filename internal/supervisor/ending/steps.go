package ending

import (
	"syscall"
	"time"

	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// A leader that has time to wrap up runs steps, as a CI runner's worker does. A limit
// then ends the step, which is every other process, and the leader goes on:
//
//	looking ──> hooking ──> endingStep ──> wrappingUp ──> stopping
//
// Any other cause, or the leader's exit, leads straight to stopping.

// settleTime is how long after a step was killed its memory may still be counted.
const settleTime = time.Second

func isLimit(cause report.Reason) bool {
	return wire.TimedOut(cause) || cause == report.OOM || cause == report.PIDs
}

func (m *Machine) sparingLeader() bool { return m.state == endingStep || m.state == wrappingUp }

// endStep reports whether the leader is spared for now.
func (m *Machine) endStep() bool {
	if m.policy.WrapUp == 0 || m.noWrapUp || m.leaderGone || !isLimit(m.cause) {
		return false
	}
	sig, wait := m.signal, m.policy.Grace
	if m.forced {
		sig, wait = syscall.SIGKILL, settleTime
	}
	m.noWrapUp, m.forced = true, m.policy.Grace == 0
	m.world.Signal(Step, sig)
	m.enter(endingStep, wait)
	return true
}

// killStep answers a limit that is passed while the leader is spared. It gives the leader no more time.
func (m *Machine) killStep() {
	if m.state == endingStep {
		m.world.Signal(SameStep, syscall.SIGKILL)
	} else {
		m.world.Signal(Step, syscall.SIGKILL)
	}
}
