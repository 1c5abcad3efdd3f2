package named

import (
	"context"
	"errors"
	"io"
	"io/fs"

	"github.com/contain/contain/internal/state/caplog"
	"github.com/contain/contain/internal/state/registry"
)

var errNoLog = errors.New("it has no log, because it was not started detached")

// LogsOptions says which part of a log [Logs] copies. The zero value is all that it holds.
type LogsOptions struct {
	// Tail, if not nil, leaves out all but that many of the last lines.
	Tail *int
	// Follow goes on with new output until the workload has ended.
	Follow bool
	// Missed, if not nil, is told of bytes that newer output pushed out of the
	// log before they could be copied.
	Missed func(bytes int64)
}

// Logs copies the standard output and error of a detached workload to w, byte
// for byte and in the order in which they were written.
func Logs(ctx context.Context, w io.Writer, name string, options LogsOptions) error {
	if options.Tail != nil && *options.Tail < 0 {
		return errors.New("the number of lines cannot be negative")
	}
	_, err := withEntry(name, func(entry registry.Entry) (struct{}, error) {
		return struct{}{}, copyLog(ctx, w, entry, options)
	})
	return err
}

func copyLog(ctx context.Context, w io.Writer, entry registry.Entry, options LogsOptions) error {
	dir, err := entry.OpenDir()
	if errors.Is(err, fs.ErrNotExist) {
		return ErrNoWorkload
	} else if err != nil {
		return err
	}
	defer dir.Close()
	log, err := caplog.Open(dir)
	if errors.Is(err, fs.ErrNotExist) && entry.Live() {
		_, _ = ask(ctx, entry, registry.Ping) // one that is starting answers once it has its log
		log, err = caplog.Open(dir)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return errNoLog
	} else if err != nil {
		return err
	}
	defer log.Close()
	log.Missed = options.Missed
	if options.Tail != nil {
		if err := log.SeekTail(*options.Tail); err != nil {
			return err
		}
	}
	if !options.Follow {
		return log.CopyPresent(ctx, w)
	}
	return log.Follow(ctx, w, func() bool { return !entry.Live() })
}
