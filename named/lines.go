package named

import (
	"context"
	"errors"
	"io/fs"
	"iter"
	"slices"
	"time"

	"github.com/contain/contain/internal/state/caplog"
	"github.com/contain/contain/internal/state/registry"
)

// A Line is one line of a workload's log.
type Line struct {
	Name string    // of the workload
	Time time.Time // at which its supervisor read it; zero if that was not stored
	Text []byte    // untrusted, and without its newline
}

// Lines returns an iterator over the lines of several workloads' logs, in the order in
// which they were written, to within a millisecond. The options apply to each log.
// A line of over 64 KiB comes in pieces. An error is the last thing that it yields.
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
	var sources []*source
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		s, err := withEntry(name, func(entry registry.Entry) (*source, error) { return openSource(ctx, entry, options) })
		if err != nil {
			return err
		}
		defer s.close()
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
		time.Sleep(pause)
	}
}

// A source is one log that is being merged.
type source struct {
	entry    registry.Entry
	lines    *caplog.Lines
	next     *caplog.Line
	complete bool
	close    func()
}

func openSource(ctx context.Context, found registry.Entry, options LogsOptions) (*source, error) {
	names, err := registry.OpenDefault() // the one that found belongs to is about to be closed
	if err != nil {
		return nil, err
	}
	entry := names.Entry(found.Name, found.ID)
	log, release, err := openLog(ctx, entry, options)
	if err != nil {
		names.Close()
		return nil, err
	}
	lines := log.Lines(options.Follow)
	return &source{entry: entry, lines: lines, close: func() {
		lines.Close()
		release()
		names.Close()
	}}, nil
}

// merge passes on what the sources hold. Unless they are all complete it stops at
// the present, since one that has caught up may yet have something from just after it.
func merge(ctx context.Context, sources []*source, complete bool, each func(Line) bool) (passed bool, err error) {
	present := time.Now()
	for _, s := range sources {
		if s.next == nil && err == nil {
			s.next, err = s.lines.Next(s.complete)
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

// openLog returns a reader at the first byte that the options ask for.
func openLog(ctx context.Context, entry registry.Entry, options LogsOptions) (_ *caplog.Reader, release func(), err error) {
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
	release = func() {
		log.Close()
		dir.Close()
	}
	log.Missed = options.Missed
	if options.Tail != nil {
		if err := log.SeekTail(*options.Tail); err != nil {
			release()
			return nil, nil, err
		}
	}
	return log, release, nil
}
