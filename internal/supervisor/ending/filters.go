package ending

import (
	"syscall"
	"time"

	"github.com/contain/contain/internal/backend"
)

const (
	// FilterLimit is how long filters may work on after the leader has gone.
	// Time in which they wait for a slow reader does not count.
	FilterLimit = time.Minute
	filterPause = 100 * time.Millisecond // between two looks at them

	// How long they may do nothing: with input left to read, and without.
	unreadPatience = 5 * time.Second
	idlePatience   = time.Second
)

// A filterWait is the wait for the processes that are working through the last of the
// leader's output. Its times are sums of pauses, so a suspension adds nothing to them.
type filterWait struct {
	spent, quiet, held  time.Duration
	seenWorking         bool
	present, unfinished bool // at the last look
}

// CutShort reports whether filters had to be ended before they had finished.
func (m *Machine) CutShort() bool { return m.filters.unfinished && m.stopped }

// awaitsFilters reports whether the ending is to wait for another look at f.
func (m *Machine) awaitsFilters(f backend.Filters) bool {
	w, held := &m.filters, len(f.Writers) > 0
	vanished := w.present && f.Count == 0
	if w.present = f.Count > 0; vanished && m.state == checking {
		// One that has closed its input to exit, or is changing parents, looks like a leftover for a moment.
		w.unfinished = false
		return true
	}
	// The input of a filter that a kept process writes to does not end.
	if f.Count == 0 || m.policy.Linger == 0 || (held && m.provisional) {
		w.unfinished = false
		return false
	}
	w.unfinished = f.Working || f.Unread || f.Blocked
	if m.state != checking {
		return false
	}
	if held { // a filter such as sort prints nothing until its input has ended
		sig := m.signal
		if w.held >= m.policy.Grace {
			sig = syscall.SIGKILL
		}
		m.world.Signal(Writers, sig)
		if w.held += filterPause; w.held-filterPause <= m.policy.Grace {
			w.quiet = 0
			return true
		}
	}
	switch {
	case f.Blocked:
		w.quiet, w.seenWorking = 0, true
		return true
	case f.Working:
		w.quiet, w.seenWorking = 0, true
	default:
		w.quiet += filterPause
	}
	patience := filterPause // it takes two looks to see that nothing moves
	if f.Unread {
		patience, w.seenWorking = unreadPatience, true
	} else if w.seenWorking || f.Foreground {
		patience = idlePatience
	}
	w.spent += filterPause
	return w.quiet <= patience && w.spent <= FilterLimit
}
