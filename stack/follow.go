package stack

import (
	"bytes"
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/contain/contain/internal/state/caplog"
	"github.com/contain/contain/internal/state/registry"
)

const (
	maxLine = 64 << 10
	// promptDelay is how long the start of a line waits for its end.
	promptDelay = 250 * time.Millisecond
	// turn is how much of one log is read before the others are looked at.
	turn = 256 << 10
)

// A follower passes on what the services print, and how they end, whoever started them.
// It sleeps until a file in the state directory changes.
type follower struct {
	stack   *Stack
	output  func(service string, line []byte)
	emit    func(Event)
	names   *registry.Registry
	dir     string
	watcher *fsnotify.Watcher
	polling bool // the system would not watch something
	buffer  [32 << 10]byte

	runs    map[string]*run // the latest of each service
	settled bool            // Up has returned, and no longer tells of endings itself
	failed  []string

	idle     context.Context // done when the last service has exited by itself
	setIdle  context.CancelFunc
	settling chan struct{}
	closing  chan struct{}
	closed   chan struct{}
}

// A run is one start of a service.
type run struct {
	service string
	entry   registry.Entry
	before  *run // the run whose log it may continue
	dir     *os.Root
	log     *caplog.Reader
	first   time.Time // of the run that restarts have continued
	offset  int64
	partial []byte    // a line with no end yet
	heard   time.Time // when that began
	due     bool      // there may be news
	updated bool      // and of its record
	over    bool
	stopped bool // by request, so that it may well be started again
}

func follow(s *Stack, output func(string, []byte), emit func(Event)) (*follower, error) {
	names, err := registry.OpenDefault()
	if err != nil {
		return nil, err
	}
	dir, _ := registry.DefaultDir() // it has just been opened
	f := &follower{
		stack: s, output: output, emit: emit, names: names, dir: filepath.Join(dir, "workloads"), runs: map[string]*run{},
		settling: make(chan struct{}, 1), closing: make(chan struct{}), closed: make(chan struct{}),
	}
	f.idle, f.setIdle = context.WithCancel(context.Background())
	f.watcher, err = fsnotify.NewBufferedWatcher(256)
	f.polling = err != nil || f.watcher.Add(f.dir) != nil
	f.discover()
	for _, r := range f.runs { // these began earlier
		const lines = 10
		if r.over = !r.entry.Live(); !r.over && f.open(r) {
			_ = r.log.SeekTail(lines) // or else all of it
		}
	}
	go f.loop()
	return f, nil
}

// settle has a follower, which may be nil, tell of endings from now on.
func (f *follower) settle() {
	if f != nil && len(f.settling) == 0 {
		f.settling <- struct{}{}
	}
}

// close returns once a follower, which may be nil, has passed everything on.
func (f *follower) close() {
	if f != nil {
		close(f.closing)
		<-f.closed
	}
}

func (f *follower) loop() {
	defer close(f.closed)
	defer f.names.Close()
	var changes <-chan fsnotify.Event
	var lapses <-chan error
	if f.watcher != nil {
		defer f.watcher.Close()
		changes, lapses = f.watcher.Events, f.watcher.Errors
	}
	for {
		var timer <-chan time.Time
		if pause := f.catchUp(); pause >= 0 {
			timer = time.After(pause)
		}
		select {
		case change := <-changes:
			for f.note(change); len(changes) > 0; {
				f.note(<-changes)
			}
		case <-lapses:
			f.discover()
		case <-timer:
			if f.polling {
				f.discover()
			}
		case <-f.settling:
			f.settled = true
			f.discover()
		case <-f.closing:
			f.settled = f.settled || len(f.settling) > 0
			f.discover()
			for more := true; more; {
				more = f.catchUp() == 0
			}
			for _, r := range f.runs {
				f.finish(r)
			}
			return
		}
	}
}

func (f *follower) note(change fsnotify.Event) {
	folder, _, inside := strings.Cut(strings.TrimPrefix(change.Name, f.dir+string(filepath.Separator)), string(filepath.Separator))
	id, name, _ := strings.Cut(folder, ".")
	service, ours := strings.CutPrefix(name, f.stack.Name+".")
	if ours && !inside && change.Has(fsnotify.Create) {
		f.add(service, f.names.Entry(name, id))
	}
	if r := f.runs[service]; ours && r != nil {
		r.due, r.updated = true, r.updated || change.Op != fsnotify.Write // a record is replaced by a rename
		// A restart renames the directory, at which the watcher drops it under either name.
		if !inside && change.Has(fsnotify.Rename) {
			_ = f.watcher.Add(filepath.Join(f.dir, r.entry.ID+"."+r.entry.Name)) // or else its Create is still to come
		}
	}
}

// discover looks at every service.
func (f *follower) discover() {
	entries, _ := f.names.Entries() // the directory may have been deleted
	for _, entry := range entries {
		if service, ours := strings.CutPrefix(entry.Name, f.stack.Name+"."); ours {
			f.add(service, entry)
		}
	}
}

func (f *follower) add(service string, entry registry.Entry) {
	before := f.runs[service]
	if before != nil && before.entry.ID == entry.ID {
		before.due, before.updated = true, true
		return
	}
	dir := filepath.Join(f.dir, entry.ID+"."+entry.Name)
	if _, err := os.Stat(dir); err != nil { // it has been replaced already
		return
	}
	if before != nil {
		for more := before.log != nil; more; {
			more = f.read(before)
		}
		f.finish(before)
	}
	f.runs[service] = &run{service: service, entry: entry, before: before, due: true, updated: true}
	f.polling = f.polling || f.watcher.Add(dir) != nil
}

// catchUp passes on the news. It returns when to look again, which is negative if only on a change.
func (f *follower) catchUp() (pause time.Duration) {
	pause = -1
	ended := false
	for _, r := range f.runs {
		if r.due && !r.over {
			var record registry.Record
			if r.updated { // most news is of the log alone
				record, _ = r.entry.Record() // it may be half made
				r.updated = record.Report != nil
			}
			if r.due = f.open(r) && f.read(r); !r.due && record.Report != nil && f.settled {
				f.end(r, record)
				ended = true
			} else if !r.due && record.Report != nil {
				f.flush(r)
			}
		}
		if len(r.partial) > 0 && time.Since(r.heard) >= promptDelay {
			f.flush(r)
		}
		if r.due && !r.over {
			pause = 0
		} else if pause < 0 && (len(r.partial) > 0 || f.polling) {
			pause = promptDelay / 2
		}
	}
	if ended && f.allExited() {
		f.setIdle()
	}
	return pause
}

func (f *follower) allExited() bool {
	for _, r := range f.runs {
		if !r.over || r.stopped {
			return false
		}
	}
	return true
}

// open reports whether the run has a log by now.
func (f *follower) open(r *run) bool {
	if r.log != nil {
		return true
	}
	record, err := r.entry.Record()
	if err != nil || record.Started.IsZero() {
		return false
	}
	if r.dir, err = r.entry.OpenDir(); err != nil {
		return false
	}
	if r.log, err = caplog.Open(r.dir); err != nil {
		r.dir.Close()
		return false
	}
	if r.first = record.FirstStart(); r.before != nil && r.before.first.Equal(r.first) {
		_, _ = io.CopyN(io.Discard, r.log, r.before.offset-r.log.Offset()) // which has been passed on
	}
	r.before = nil
	r.log.Missed = func(int64) {
		f.emit(Event{Late, r.service, "some output of " + r.service + " left its log before it could be printed"})
	}
	return true
}

// read passes on some lines, and reports whether there may be more.
func (f *follower) read(r *run) (more bool) {
	for total := 0; total < turn; {
		n, err := r.log.Read(f.buffer[:])
		total, r.offset = total+n, r.log.Offset()
		for piece := range bytes.Lines(f.buffer[:n]) {
			if len(r.partial) == 0 {
				r.heard = time.Now()
			}
			if r.partial = append(r.partial, piece...); piece[len(piece)-1] == '\n' || len(r.partial) >= maxLine {
				f.flush(r)
			}
		}
		if err != nil {
			return false
		}
	}
	return true
}

func (f *follower) flush(r *run) {
	if len(r.partial) > 0 && f.output != nil {
		f.output(r.service, bytes.Clone(bytes.TrimRight(r.partial, "\r\n")))
	}
	r.partial = r.partial[:0]
}

func (f *follower) finish(r *run) {
	f.flush(r)
	if r.log != nil {
		r.log.Close()
		r.dir.Close()
	}
	r.log, r.over = nil, true
}

func (f *follower) end(r *run, record registry.Record) {
	f.finish(r)
	f.failed = slices.DeleteFunc(f.failed, func(name string) bool { return name == r.service })
	switch r.stopped = wasStopped(record.Report); {
	case r.stopped && record.Report.Killed:
		f.emit(Event{Stopped, r.service, r.service + " was killed, since it had not stopped in time"})
	case r.stopped:
		f.emit(Event{Stopped, r.service, r.service + " has stopped"})
	case !succeeded(record):
		f.failed = append(f.failed, r.service)
		f.emit(Event{Failed, r.service, f.stack.explain(r.service, ending(record.Report), findings{})})
	case !f.stack.state().Services[r.service].Task:
		f.emit(Event{Stopped, r.service, r.service + " " + ending(record.Report)})
	}
}
