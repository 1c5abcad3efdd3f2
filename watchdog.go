package contain

import (
	"sync"
	"time"

	"github.com/contain/contain/internal/supervisor"
)

// prodInterval is how often a supervisor that should be acting is continued.
const prodInterval = 250 * time.Millisecond

// A watchdog sees to it that a supervisor acts in time. It continues one that
// has been stopped, and in the end kills one that is stuck.
type watchdog struct {
	mu     sync.Mutex
	timer  *time.Timer // nil while disarmed
	prods  int64       // left before the kill
	killed bool
}

// arm gives the supervisor that long, or less if it has less already.
func (w *watchdog) arm(s *supervisor.Handle, patience time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	// Patience is counted in prods, so that time in which the host was stopped too does not count.
	prods := int64(patience/prodInterval) + 1
	if w.timer != nil {
		w.prods = min(w.prods, prods)
		return
	}
	var timer *time.Timer
	timer = time.AfterFunc(prodInterval, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.timer != timer {
			return
		}
		if w.prods--; w.prods <= 0 {
			w.killed = true
			s.Kill()
			return
		}
		s.Continue()
		timer.Reset(prodInterval)
	})
	w.timer, w.prods = timer, prods
}

func (w *watchdog) disarm() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.timer != nil {
		w.timer.Stop()
		w.timer = nil
	}
}

// fire kills the supervisor now.
func (w *watchdog) fire(s *supervisor.Handle) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.killed = true
	s.Kill()
}

func (w *watchdog) fired() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.killed
}
