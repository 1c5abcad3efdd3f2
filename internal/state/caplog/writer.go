// Package caplog keeps the newest part of a stream on disk, for other processes
// to read and follow.
//
// A log is a series of files named "log.N", where N is the offset in the stream
// of the file's first byte. Files are appended to and removed, but never renamed
// or truncated, so a reader needs no lock and can tell what it has missed.
package caplog

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync"
)

const (
	// DefaultLimit is the size of a log whose owner has not chosen one.
	DefaultLimit = 64 << 20

	// A full log is this many files, and loses one of them at a time.
	segmentCount  = 8
	segmentPrefix = "log."

	// On a small disk a log leaves spared bytes alone, for other workloads' records,
	// and takes half of the rest. But it never shrinks below leastShare.
	spared     = 256 << 10
	leastShare = 32 << 10
	// plenty is more free space than matters, and little enough to add to.
	plenty = 1 << 60
)

func segmentName(start int64) string { return segmentPrefix + strconv.FormatInt(start, 10) }

// A Writer appends to a log. Its methods may be called concurrently.
type Writer struct {
	dir   *os.Root
	limit int64

	mu          sync.Mutex
	segmentSize int64
	file        *os.File
	times       stamper
	starts      []int64 // of the files on disk, oldest first
	offset      int64
	lost        int64 // bytes that the disk refused
	untold      int64 // those of them that the log does not mention yet
	refusal     error
	gaveWay     bool // a file was dropped for room, and nothing has been stored since
}

// Create starts a log in dir that never holds more than limit bytes and, once
// full, holds at least seven eighths of that. Where the disk is short of room,
// its share of that room is the limit. It continues a log that is already there.
func Create(dir *os.Root, limit int64) (*Writer, error) {
	w := &Writer{dir: dir, limit: limit}
	if err := w.resume(); err != nil {
		return nil, err
	}
	if err := w.rotate(); err != nil {
		return nil, err
	}
	return w, nil
}

// Write never fails, because that would break the pipe of the program that is
// being logged. What the disk refuses is dropped, and once there is room again
// the log says how much that was.
func (w *Writer) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.untold > 0 {
		note := fmt.Appendf(nil, "\n[contain: %d bytes of output were lost: %v]\n", w.untold, w.refusal)
		if w.store(note) == len(note) {
			w.untold = 0
		}
	}
	dropped := int64(len(p))
	if w.untold == 0 {
		dropped -= int64(w.store(p))
	}
	w.lost += dropped
	w.untold += dropped
	return len(p), nil
}

// Lost returns how many bytes the disk has refused.
func (w *Writer) Lost() int64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.lost
}

// Close closes the log.
func (w *Writer) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.times.file.Close()
	return w.file.Close()
}

// store writes as much of p as the disk takes.
func (w *Writer) store(p []byte) (stored int) {
	for stored < len(p) {
		var n int
		var err error
		if room := w.starts[len(w.starts)-1] + w.segmentSize - w.offset; room > 0 {
			w.times.stamp(w.offset)
			n, err = w.file.Write(p[stored:][:min(room, int64(len(p)-stored))])
		} else {
			err = w.rotate()
		}
		stored += n
		w.offset += int64(n)
		if n > 0 {
			w.gaveWay = false
		}
		if err != nil && !w.giveWay(err) {
			w.refusal = err
			if pathErr, ok := errors.AsType[*os.PathError](err); ok {
				w.refusal = pathErr.Err
			}
			break
		}
	}
	return stored
}

// giveWay drops the oldest file when something else has filled the disk, and
// reports whether to try again. If that does not help, the others are kept.
func (w *Writer) giveWay(err error) bool {
	if !diskFull(err) || w.gaveWay || len(w.starts) < 2 {
		return false
	}
	w.gaveWay = true
	return w.shrinkTo(w.size()-1) == nil
}

// rotate begins a file, and drops old ones to make room for all of it.
func (w *Writer) rotate() error {
	limit := w.limit
	if free, known := freeSpace(w.dir); known {
		limit = min(limit, max((free+w.size()-spared)/2, leastShare))
	}
	size := max(limit/segmentCount, 1)
	// The present file stays until there is another, so that a reader always finds one.
	if err := w.shrinkTo(limit - size); err != nil {
		return err
	}
	file, err := w.dir.OpenFile(segmentName(w.offset), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if w.file != nil {
		w.file.Close()
	}
	w.times.file.Close()
	if w.times = (stamper{}); limit == w.limit {
		w.times = stamper{dir: w.dir, start: w.offset, room: max(size/4, stampSize)}
	}
	w.file, w.starts, w.segmentSize = file, append(w.starts, w.offset), size
	return w.shrinkTo(limit - size)
}

func (w *Writer) size() int64 {
	if len(w.starts) == 0 {
		return 0
	}
	return w.offset - w.starts[0]
}

// shrinkTo drops the oldest files, but never the present one.
func (w *Writer) shrinkTo(size int64) error {
	for len(w.starts) > 1 && w.size() > size {
		if err := w.dir.Remove(segmentName(w.starts[0])); err != nil && !os.IsNotExist(err) {
			return err
		}
		_ = w.dir.Remove(timesName(w.starts[0])) // there may be none
		w.starts = w.starts[1:]
	}
	return nil
}
