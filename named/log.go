package named

import (
	"context"
	"errors"
	"io"

	"github.com/contain/contain/internal/state/registry"
)

// ErrNoLog is matched by the error for the log of a workload that was not detached.
var ErrNoLog = registry.ErrNoLog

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
	return registry.With(name, func(entry registry.Entry) error { return copyLog(ctx, w, entry, options) })
}

func copyLog(ctx context.Context, w io.Writer, entry registry.Entry, options LogsOptions) error {
	log, dir, err := openLog(ctx, entry, options)
	if err != nil {
		return err
	}
	defer dir.Close()
	defer log.Close()
	if !options.Follow {
		return log.CopyPresent(ctx, w)
	}
	return log.Follow(ctx, w, func() bool { return !entry.Live() })
}
