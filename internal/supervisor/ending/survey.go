package ending

import (
	"math"
	"runtime"
	"time"

	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// A survey is a sample that reads every process. The pause after one is a
// multiple of the processor time that it took, which bounds its share of a processor.
const (
	recordingRest = 70
	limitRest     = 30

	// A recording starts quickly, so that a short workload has a picture too.
	shortestRecording, longestRecording = 20 * time.Millisecond, 100 * time.Millisecond
	// A limit is looked at again when it could have been reached, within these bounds.
	shortestLimitCheck, longestLimitCheck = 10 * time.Millisecond, 250 * time.Millisecond

	// How fast one processor can use up a limit, in a second.
	bytesPerProcessor = 2 << 30
	tasksPerProcessor = 5000
)

// Record begins or ends the surveys that only record the workload's course.
func (m *Machine) Record(wanted bool, now time.Time) {
	if m.watch.recording = (time.Time{}); wanted {
		m.watch.recording = now
	}
	m.sampleAgain(now)
}

// SurveyDue reports whether a sample that begins now is to be a survey.
func (m *Machine) SurveyDue(now time.Time) bool {
	return m.watch.surveys() && !now.Before(m.watch.nextSurvey)
}

func (w *watch) surveys() bool { return !w.recording.IsZero() || w.limits.Sampled() }

// surveyed holds the workload to its limits as the kernel would: with no grace,
// and also while it is being stopped.
func (m *Machine) surveyed(s wire.Survey, at time.Time) {
	w := &m.watch
	w.nextSurvey = at.Add(w.surveyPause(s, at))
	switch {
	case m.state >= killing:
	case w.limits.Memory > 0 && s.Memory > w.limits.Memory:
		m.Kill(report.OOM)
	case w.limits.Tasks > 0 && s.Tasks > w.limits.Tasks:
		m.Kill(report.PIDs)
	}
}

func (w *watch) surveyPause(s wire.Survey, now time.Time) time.Duration {
	pause := time.Duration(math.MaxInt64)
	if !w.recording.IsZero() {
		pause = max(min(max(now.Sub(w.recording)/20, shortestRecording), longestRecording), recordingRest*s.Cost)
	}
	check := func(used, limit uint64, perProcessor float64) {
		if limit > 0 {
			seconds := min(1, float64(limit-min(used, limit))/(perProcessor*float64(runtime.NumCPU())))
			soonest := time.Duration(seconds * float64(time.Second))
			pause = min(pause, max(min(max(soonest, shortestLimitCheck), longestLimitCheck), limitRest*s.Cost))
		}
	}
	check(s.Memory, w.limits.Memory, bytesPerProcessor)
	check(s.Tasks, w.limits.Tasks, tasksPerProcessor)
	return pause
}
