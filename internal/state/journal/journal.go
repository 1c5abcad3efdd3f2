// Package journal writes a workload's report and event log. That is the
// supervisor's work; the host does it if there is no supervisor.
package journal

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/contain/contain/internal/sys/relay"
	"github.com/contain/contain/internal/sys/serial"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// readerPatience is how long a reader that has stopped reading is waited for.
const readerPatience = 250 * time.Millisecond

// maxWaiting bounds the memory that a workload can make the audit trail take.
const maxWaiting = 4096

// A Journal records one workload. Its methods may be called concurrently.
type Journal struct {
	to wire.Journal
	// dir is held from before the workload runs, so that it cannot redirect the report.
	dir *os.Root

	attached []attachment

	events serial.Queue
	failed atomic.Pointer[error] // the first failure to write an event

	waiting atomic.Int64 // events that are not yet written
	missed  atomic.Int64 // since the last that was queued
	ending  sync.RWMutex
	ended   bool // nothing may follow the last event
}

// Open returns a journal, which owns the files in to even if there is an error.
func Open(to wire.Journal) (j *Journal, err error) {
	j = &Journal{to: to}
	if to.ReportName != "" {
		j.dir, err = os.OpenRoot(to.ReportDir)
	}
	return j, err
}

// Probe checks that the report will be writable.
func (j *Journal) Probe() error {
	if j.dir == nil || takesUnnamedFile(j.dir) {
		return nil
	}
	file, err := j.createDraft()
	if err != nil {
		return err
	}
	return errors.Join(file.Close(), j.dir.Remove(j.to.ReportDraft))
}

// Event appends to the event log, without waiting for its reader.
func (j *Journal) Event(event report.Event) { j.log(event, func() bool { return true }) }

// log asks wanted just before the write.
func (j *Journal) log(event report.Event, wanted func() bool) {
	if j.to.Events == nil {
		return
	}
	event.Version, event.Time, event.Missed = report.Version, time.Now().UTC(), int(j.missed.Swap(0))
	line, _ := json.Marshal(event) // these types always encode
	j.waiting.Add(1)
	j.events.Add(func() {
		defer j.waiting.Add(-1)
		if !wanted() {
			return
		}
		if err := write(j.to.Events, append(line, '\n')); err != nil {
			j.failed.CompareAndSwap(nil, new(fmt.Errorf("write the event log: %w", err)))
		}
	})
}

// Audit is Event for the audit trail. While the reader is far behind it only counts.
func (j *Journal) Audit(event report.Event) {
	j.ending.RLock()
	defer j.ending.RUnlock()
	if j.waiting.Load() >= maxWaiting {
		j.missed.Add(1)
	} else if !j.ended {
		j.Event(event)
	}
}

// Flush waits briefly for the events so far to be written, and returns the first failure.
func (j *Journal) Flush() error {
	if j.to.Events == nil {
		return nil
	}
	select {
	case <-j.events.Add(func() {}):
	case <-time.After(relay.Patience(j.to.Events, readerPatience)): // a reader that does not read is no failure
	}
	if err := j.failed.Load(); err != nil {
		return *err
	}
	return nil
}

// Finish writes the outcome's report, and then the last event. A failure goes
// into the outcome and, if it can still be done, into the report. A slow reader of
// the report is waited for until hurry is closed, and briefly after.
//
// If a supervisor that has died had begun to write its own outcome, Finish completes that
// one instead, puts it in outcome, and reports true.
func (j *Journal) Finish(outcome *wire.Outcome, hurry <-chan struct{}) (resumed bool) {
	p := readProgress(j.to.Progress)
	if resumed = p.outcome != nil; resumed {
		*outcome = *p.outcome
		outcome.Reusable = false
	} else {
		p.note(entry{Outcome: outcome})
	}
	failed := func(err error) bool {
		if err == nil || outcome.Unrecorded != nil {
			return false
		}
		outcome.Unrecorded = wire.Fail(wire.Supervising, err)
		outcome.Note(outcome.Unrecorded)
		p.note(entry{Outcome: outcome})
		return true
	}
	j.ending.Lock()
	j.ended = true
	j.ending.Unlock()
	failed(j.Flush())
	failed(j.writeAttached(&outcome.Report, p, hurry))
	failed(j.writeReport(&outcome.Report, p, hurry))
	j.log(report.Event{Kind: report.EventFinished, Report: &outcome.Report}, func() bool { return p.begin("event", j.to.Events) })
	if failed(j.Flush()) && j.dir != nil {
		_ = j.writeReport(&outcome.Report, &progress{}, hurry) // the first failure is the one to tell
	}
	return resumed
}

func (j *Journal) writeReport(result *report.Report, p *progress, hurry <-chan struct{}) error {
	if j.dir == nil && j.to.Report == nil {
		return nil
	}
	line, _ := json.Marshal(result) // these types always encode
	if err := j.put("report", append(line, '\n'), p, hurry); err != nil {
		return fmt.Errorf("write the report: %w", err)
	}
	return nil
}

func (j *Journal) put(what string, content []byte, p *progress, hurry <-chan struct{}) error {
	switch _, written := p.written[what]; {
	case j.dir == nil && p.begin(what, j.to.Report):
		return j.writeInPlace(content, hurry)
	case j.dir == nil || written:
		return nil
	}
	err := j.replace(content)
	if err == nil {
		p.note(entry{Write: what})
	}
	return err
}

func (j *Journal) writeInPlace(line []byte, hurry <-chan struct{}) error {
	written := make(chan error, 1)
	go func() { written <- write(j.to.Report, line) }()
	for limit := (<-chan time.Time)(nil); ; {
		select {
		case err := <-written:
			return err
		case <-hurry:
			hurry, limit = nil, time.After(relay.Patience(j.to.Report, readerPatience))
		case <-limit:
			return errors.New("its reader has stopped reading")
		}
	}
}

// write takes a reader that has left for one that has had enough.
func write(file *os.File, line []byte) error {
	if _, err := file.Write(line); !relay.BrokenPipe(err) {
		return err
	}
	return nil
}

// Close releases the journal's files.
func (j *Journal) Close() {
	if j.dir != nil {
		j.dir.Close()
	}
	// Closing a nil file is harmless, and closing one does not wait for a stalled write.
	j.to.Report.Close()
	j.to.Events.Close()
	j.to.Progress.Close()
	for _, a := range j.attached {
		a.to.Close()
	}
}

func (j *Journal) replace(content []byte) error {
	file, err := j.createDraft()
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err = errors.Join(err, file.Close()); err == nil {
		err = j.dir.Rename(j.to.ReportDraft, j.to.ReportName)
	}
	if err != nil {
		_ = j.dir.Remove(j.to.ReportDraft)
	}
	return err
}

func (j *Journal) createDraft() (*os.File, error) {
	_ = j.dir.Remove(j.to.ReportDraft) // there is seldom one
	return j.dir.OpenFile(j.to.ReportDraft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
}
