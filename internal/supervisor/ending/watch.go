package ending

import (
	"math"
	"runtime"
	"time"

	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

const (
	// idleSamples is how often in one idle timeout CPU and I/O are read, when they count.
	idleSamples = 8
	// busyShare: a workload that uses under 1/busyShare of a core is not working.
	// Runtimes tick that much even when their program is deadlocked.
	busyShare = 100
	// overslept is how late a timer or an answer must be to show that the job was suspended.
	overslept = 500 * time.Millisecond

	// No system has an event for a tree's CPU time, so it is read at intervals within these bounds.
	shortestReading = 20 * time.Millisecond
	longestReading  = time.Second
)

// A watch is what a machine makes of samples: idleness, and the limits that no system enforces.
type watch struct {
	idle   config.Idle
	limits wire.Limits

	latest wire.Sample
	before wire.Sample // at the last activity
	active time.Time
	due    time.Time // of the next sample
	asked  time.Time // of an AskSilence that is still open

	recording  time.Time // since when, if the workload's course is recorded
	nextSurvey time.Time
}

// Watch holds the workload to these from now on, in place of any earlier ones.
func (m *Machine) Watch(idle config.Idle, limits wire.Limits, now time.Time) {
	m.watch.idle, m.watch.limits, m.watch.active = idle, limits, now
	m.sampleAgain(now)
}

// Resumed reports that the workload goes on after a pause, which was not its own silence.
func (m *Machine) Resumed(now time.Time) { m.watch.active = now }

// Sampled reports a reading that was begun at the time at.
func (m *Machine) Sampled(sample wire.Sample, at time.Time) {
	w := &m.watch
	if w.latest = sample; at.Sub(w.due) > overslept || w.moved() {
		w.before, w.active = sample, at
	}
	var took time.Duration
	if sample.Survey != nil {
		took = sample.Survey.Took
		m.surveyed(*sample.Survey, at)
	}
	switch {
	case m.Ending():
	case w.limits.CPUTime > 0 && sample.CPU >= w.limits.CPUTime:
		m.Stop(report.CPUTime)
	case w.isIdle(at) && w.asked.IsZero():
		w.asked = at
		m.world.AskSilence()
	}
	m.sampleAgain(at)
	w.due = w.due.Add(took) // the pause begins only now
}

// Heard reports how long there has been no output. It took delay to find that out.
func (m *Machine) Heard(silence, delay time.Duration, now time.Time) {
	w := &m.watch
	if delay > overslept {
		w.active = now
	} else if w.idle.Counts(config.Output) && silence < now.Sub(w.active) {
		w.active = now.Add(-silence)
	}
	// The counters are known only up to the question.
	if !m.Ending() && !w.asked.IsZero() && w.isIdle(w.asked) {
		m.Stop(report.Idle)
	}
	w.asked = time.Time{}
	m.sampleAgain(now)
}

func (m *Machine) sampleAgain(now time.Time) {
	w, pause := &m.watch, time.Duration(math.MaxInt64)
	if w.limits.CPUTime > 0 {
		soonest := (w.limits.CPUTime - w.latest.CPU) / time.Duration(runtime.NumCPU())
		pause = min(max(soonest, shortestReading), longestReading)
	}
	if w.idle.Timeout > 0 && w.asked.IsZero() {
		if pause = min(pause, max(0, w.idle.Timeout-now.Sub(w.active))); w.idle.Counts(config.CPU | config.IO) {
			pause = min(pause, w.idle.Timeout/idleSamples)
		}
	}
	if m.Ending() {
		pause = math.MaxInt64
	}
	if w.surveys() && !m.Done() {
		pause = min(pause, max(0, w.nextSurvey.Sub(now)))
	}
	if pause < math.MaxInt64 {
		w.due = now.Add(pause)
		m.world.Sample(pause)
	}
}

func (w *watch) isIdle(now time.Time) bool {
	return w.idle.Timeout > 0 && now.Sub(w.active) >= w.idle.Timeout
}

// moved also counts a fall, which is what the exit of a process can look like.
func (w *watch) moved() bool {
	return w.latest.Paused ||
		(w.idle.Counts(config.IO) && w.latest.IO != w.before.IO) ||
		(w.idle.Counts(config.CPU) && (w.latest.CPU-w.before.CPU).Abs() > w.idle.Timeout/busyShare)
}
