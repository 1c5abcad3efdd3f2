// Package journal writes a workload's report and event log. Host and supervisor
// each hold one, so that whichever of them outlives the other can finish it.
package journal

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/contain/contain/internal/relay"
	"github.com/contain/contain/report"
)

// readerPatience is how long a reader that has stopped reading is waited for.
const readerPatience = 250 * time.Millisecond

// Destinations says where a [Journal] writes. Each may be missing.
type Destinations struct {
	ReportDir, ReportName string   // a regular file, which is replaced atomically
	ReportDraft           string   // beside it; host and supervisor share the name, so that one replaces what the other left
	Report                *os.File // anything else, which is written in place
	Events                *os.File
}

// Wanted reports whether there is anything to write.
func (d Destinations) Wanted() bool { return d != Destinations{} }

// A Journal records one workload. It is not safe for concurrent use.
type Journal struct {
	to Destinations
	// dir is held from before the workload runs, so that it cannot redirect the report.
	dir *os.Root
	// written is closed when all events so far have been written.
	written chan struct{}
	failed  chan error
}

// Open returns a journal, which owns the files in to even if there is an error.
func Open(to Destinations) (j *Journal, err error) {
	j = &Journal{to: to, failed: make(chan error, 1)}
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
func (j *Journal) Event(event report.Event) {
	if j.to.Events == nil {
		return
	}
	event.Version, event.Time = report.Version, time.Now().UTC()
	line, _ := json.Marshal(event) // these types always encode
	previous, written := j.written, make(chan struct{})
	j.written = written
	go func() {
		defer close(written)
		if previous != nil {
			<-previous
		}
		if err := write(j.to.Events, append(line, '\n')); err != nil && len(j.failed) == 0 {
			j.failed <- fmt.Errorf("write the event log: %w", err)
		}
	}()
}

// Flush waits briefly for what has been queued to be written.
func (j *Journal) Flush() error {
	if j.written == nil {
		return nil
	}
	select {
	case <-j.written:
	case <-time.After(relay.Patience(j.to.Events, readerPatience)):
		return nil // a reader that does not read has no use for an error either
	}
	select {
	case err := <-j.failed:
		return err
	default:
		return nil
	}
}

// Finish writes the report, and then the last event. A slow reader of the report
// is waited for until hurry is closed, and briefly after.
func (j *Journal) Finish(result *report.Report, hurry <-chan struct{}) (err error) {
	if !j.to.Wanted() {
		return nil
	}
	line, _ := json.Marshal(result) // these types always encode
	if line = append(line, '\n'); j.dir != nil {
		err = j.replace(line)
	} else if j.to.Report != nil {
		err = j.writeInPlace(line, hurry)
	}
	if err != nil {
		err = fmt.Errorf("write the report: %w", err)
	}
	j.Event(report.Event{Kind: report.EventFinished, Report: result})
	return errors.Join(err, j.Flush())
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
