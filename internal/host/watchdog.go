package host

import (
	"sync"
	"time"

	"github.com/contain/contain/internal/sys/serial"
)

// prodInterval is how often a supervisor that should be acting is continued.
const prodInterval = 250 * time.Millisecond

// A watchdog sees to it that a supervisor acts in time. It continues one that
// has been stopped, and in the end kills one that is stuck.
type watchdog struct {
	link *link

	mu     sync.Mutex
	timer  *time.Timer   // nil while disarmed
	left   time.Duration // counted in prods, so that time in which the host was stopped too does not count
	killed bool
}

// arm gives the supervisor that long, or less if it has less already.
func (w *watchdog) arm(patience time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.timer != nil || serial.Closed(w.link.over) {
		w.left = min(w.left, patience)
		return
	}
	var timer *time.Timer
	timer = time.AfterFunc(prodInterval, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.timer != timer {
			return
		}
		if w.left -= prodInterval; w.left < 0 {
			w.killed = true
			w.link.kill()
			w.link.lease.Close() // not even a kill moves one that is frozen
			return
		}
		w.link.wake()
		timer.Reset(prodInterval)
	})
	w.timer, w.left = timer, patience
}

func (w *watchdog) disarm() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.timer != nil {
		w.timer.Stop()
		w.timer = nil
	}
}

func (w *watchdog) fired() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.killed
}
