package named

import (
	"context"
	"errors"
	"io/fs"
	"iter"
	"os"
	"slices"
	"time"

	"github.com/contain/contain/internal/state/caplog"
	"github.com/contain/contain/internal/state/registry"
	"github.com/contain/contain/internal/sys/reserve"
)

// A Line is one line of a workload's log.
type Line struct {
	Name string    // of the workload
	Time time.Time // at which its supervisor read it; zero if that was not stored
	Text []byte    // untrusted, and without its newline
}

// Lines returns an iterator over the lines of several workloads' logs, in the order in
// which they were written, to within a millisecond. The options apply to each log.
// A line comes in pieces if it is over 64 KiB or, under Follow, if its end takes over half a
// second to come. An error is the last thing that it yields.
func Lines(ctx context.Context, names []string, options LogsOptions) iter.Seq2[Line, error] {
	return func(yield func(Line, error) bool) {
		err := eachLine(ctx, names, options, func(line Line) bool { return yield(line, nil) })
		if err != nil && !errors.Is(err, errEnough) {
			yield(Line{}, err)
		}
	}
}

var errEnough = errors.New("no more lines are wanted")

func eachLine(ctx context.Context, names []string, options LogsOptions, each func(Line) bool) error {
	if options.Tail != nil && *options.Tail < 0 {
		return errors.New("the number of lines cannot be negative")
	}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	spare, _ := reserve.Descriptors(1) // with none, opening a log says so
	room := spare / 2
	var state *registry.Registry // an entry's own is closed once it has been found
	defer func() {
		if state != nil {
			state.Close()
		}
	}()
	var sources []*source
	for i, name := range names {
		s, err := withEntry(name, func(found registry.Entry) (_ *source, err error) {
			if state == nil {
				if state, err = registry.OpenDefault(); err != nil {
					return nil, err
				}
			}
			return openSource(ctx, state.Entry(found.Name, found.ID), options)
		})
		if err != nil {
			return err
		}
		defer s.close()
		if len(names)*caplog.Descriptors > room {
			s.lines.Suspend(s.entry.OpenDir, i < room)
			s.dir.Close()
		}
		sources = append(sources, s)
	}
	const shortest, longest = time.Millisecond, 50 * time.Millisecond
	for pause := shortest; ; pause = min(2*pause, longest) {
		complete := true
		for _, s := range sources {
			s.complete = s.complete || !options.Follow || !s.entry.Live()
			complete = complete && s.complete
		}
		passed, err := merge(ctx, sources, complete, each)
		if err != nil || complete {
			return err
		} else if passed {
			pause = shortest
		}
		time.Sleep(max(pause, time.Duration(len(sources))*shortest/2)) // each costs some system calls
	}
}

// A source is one log that is being merged.
type source struct {
	entry    registry.Entry
	dir      *os.Root
	log      *caplog.Reader
	lines    *caplog.Lines
	next     *caplog.Line
	complete bool // it will not grow
	drained  bool // and has been read
}

func openSource(ctx context.Context, entry registry.Entry, options LogsOptions) (*source, error) {
	log, dir, err := openLog(ctx, entry, options)
	if err != nil {
		return nil, err
	}
	return &source{entry: entry, dir: dir, log: log, lines: log.Lines(options.Follow)}, nil
}

func (s *source) close() {
	s.lines.Close()
	s.log.Close()
	s.dir.Close()
}

// merge passes on what the sources hold. Unless they are all complete it stops at
// the present, since one that has caught up may yet have something from just after it.
func merge(ctx context.Context, sources []*source, complete bool, each func(Line) bool) (passed bool, err error) {
	present := time.Now()
	for _, s := range sources {
		if s.next == nil && !s.drained && err == nil {
			s.next, err = s.lines.Next(s.complete)
			s.drained = s.complete && s.next == nil
		}
	}
	for err == nil {
		var first *source
		for _, s := range sources {
			if s.next != nil && (first == nil || s.next.Time.Before(first.next.Time)) {
				first = s
			}
		}
		// A time far ahead means that the clock has been set back.
		if err = context.Cause(ctx); first == nil || err != nil || (!complete && first.next.Time.After(present) && first.next.Time.Before(time.Now())) {
			break
		}
		if !each(Line{Name: first.entry.Name, Time: first.next.Time, Text: first.next.Text}) {
			return true, errEnough
		}
		passed = true
		first.next, err = first.lines.Next(first.complete)
	}
	return passed, err
}

// openLog returns a reader at the first byte that the options ask for, and its directory. The caller closes both.
func openLog(ctx context.Context, entry registry.Entry, options LogsOptions) (*caplog.Reader, *os.Root, error) {
	dir, err := entry.OpenDir()
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, ErrNoWorkload
	} else if err != nil {
		return nil, nil, err
	}
	log, err := caplog.Open(dir)
	if errors.Is(err, fs.ErrNotExist) && entry.Live() {
		_, _ = ask(ctx, entry, registry.Ping) // one that is starting answers once it has its log
		log, err = caplog.Open(dir)
	}
	if err != nil {
		dir.Close()
		if errors.Is(err, fs.ErrNotExist) {
			err = ErrNoLog
		}
		return nil, nil, err
	}
	log.Missed = options.Missed
	if options.Tail != nil {
		if err := log.SeekTail(*options.Tail); err != nil {
			log.Close()
			dir.Close()
			return nil, nil, err
		}
	}
	return log, dir, nil
}
