package supervisor

import (
	"slices"
	"time"

	"github.com/contain/contain/internal/backend"
	"github.com/contain/contain/internal/diagnose/history"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// prepareHistory comes before the launch.
func (w *workload) prepareHistory() error {
	c := w.plan
	if !c.Diagnosis.Recorded() && !c.Limits.Sampled() {
		return nil
	}
	w.history = history.New(c.Diagnosis)
	return w.history.Attach(w.journal)
}

func (w *workload) mark(label string) { w.history.Mark(time.Since(w.began), label) }

// survey reads every process, and adds them to the history. It is called on a queue.
func (w *workload) survey() wire.Sample {
	began, before := time.Now(), processorTime()
	more := backend.Memory
	if w.plan.Diagnosis.Timeline != (wire.Journal{}) {
		more |= backend.IO
	}
	w.holdSteps()
	sample, readings := w.readProcesses(more)
	// Processes are read one by one, so a page can count twice if its sharers come or
	// go meanwhile. Nobody is killed on the word of one reading.
	if limit := w.plan.Limits.Memory; limit > 0 && sample.Survey.Memory > limit {
		if again, exact := w.readProcesses(more | backend.ExactMemory); again.Survey.Memory < sample.Survey.Memory {
			sample, readings = again, exact
		}
	}
	w.history.Add(time.Since(w.began), sample.CPU, readings)
	w.naming.job.shed(report.OOM, w.plan.Limits.Memory, &sample.Survey.Memory, readings, func(r backend.Reading) uint64 { return r.Memory })
	w.naming.job.shed(report.PIDs, w.plan.Limits.Tasks, &sample.Survey.Tasks, readings, tasksOf)
	if limit := w.plan.Limits.Memory; limit > 0 && sample.Survey.Memory > limit {
		w.post(func() {
			if w.restartForMemory() {
				sample.Survey.Memory = limit
			}
		})
	}
	sample.Survey.Cost, sample.Survey.Took = processorTime()-before, time.Since(began)
	return sample
}

func (w *workload) readProcesses(more backend.Measures) (wire.Sample, []backend.Reading) {
	sample, readings := backend.Survey(w.tree, more)
	if pid := int(w.hook.pid.Load()); pid != 0 { // it descends from the supervisor, as members do
		ofHook := map[int]bool{}
		readings = slices.DeleteFunc(readings, func(r backend.Reading) bool {
			ofHook[r.PID] = r.PID == pid || ofHook[r.Parent]
			return ofHook[r.PID]
		})
	}
	sample.Survey = &wire.Survey{}
	for _, r := range readings {
		sample.Survey.Memory += r.Memory
		sample.Survey.Tasks += tasksOf(r)
	}
	return sample, readings
}

func tasksOf(r backend.Reading) uint64 { return uint64(max(r.Threads, 1)) }
