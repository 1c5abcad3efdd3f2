package ending

import "github.com/contain/contain/internal/wire"

// HookEnded reports that the command of [World.StartHook] is over, with all that it started.
func (m *Machine) HookEnded() {
	if m.state == hooking {
		m.act()
	}
}

// startHook reports whether the stop has to wait for the hook.
func (m *Machine) startHook() bool {
	if m.policy.BeforeStop == 0 || m.noHook || !wire.TimedOut(m.cause) {
		return false
	}
	m.noHook = true
	m.world.StartHook()
	m.enter(hooking, m.policy.BeforeStop)
	return true
}

// skipHook goes on with an ending that cannot wait for the hook.
func (m *Machine) skipHook() {
	if m.noHook = true; m.state == hooking {
		m.world.CallOffHook()
		m.act()
	}
}
