package caplog

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"os"
	"strconv"
	"time"
)

// Beside "log.N" may lie "time1.N", which says when its bytes arrived. That is a
// series of stamps, each an offset in the stream and the nanoseconds since 1970, as
// 64-bit little-endian numbers. A byte arrived at the last stamp that is not beyond it.
// The first release wrote none, nor does a log that is short of room.
const (
	timesPrefix = "time1."
	stampSize   = 16

	// A write gets no stamp of its own within stampInterval of the last.
	stampInterval = time.Millisecond
	// longestLine is where [Lines] breaks one that has no end.
	longestLine = 64 << 10
	// linePatience is how long it waits for the end of a line, which a prompt never has.
	linePatience = 500 * time.Millisecond

	// Descriptors is how many a [Lines] may hold, with its directory.
	Descriptors = segmentCount + 3
)

func timesName(start int64) string { return timesPrefix + strconv.FormatInt(start, 10) }

// A stamper writes the times of one file of a log. Its zero value writes none.
type stamper struct {
	dir   *os.Root
	start int64
	room  int64 // for stamps as often as they come; beyond that, they take a sixteenth of the output

	file   *os.File
	last   time.Time
	offset int64
}

// stamp comes before the write at offset. A failure only costs the times.
func (s *stamper) stamp(offset int64) {
	now := time.Now()
	if s.dir == nil || now.Sub(s.last) < stampInterval || (s.room < stampSize && offset-s.offset < 16*stampSize) {
		return
	}
	var err error
	if s.file == nil {
		s.file, err = s.dir.OpenFile(timesName(s.start), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	}
	if err == nil {
		_, err = s.file.Write(binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, uint64(offset)), uint64(now.UnixNano())))
	}
	if s.last, s.offset, s.room = now, offset, s.room-stampSize; err != nil {
		s.dir = nil
	}
}

// resume goes on from the files of an earlier log, if there are any.
func (w *Writer) resume() error {
	if w.starts = segments(w.dir); len(w.starts) == 0 {
		return nil
	}
	last := w.starts[len(w.starts)-1]
	info, err := w.dir.Stat(segmentName(last))
	if err != nil {
		return err
	}
	if w.offset = last + info.Size(); info.Size() > 0 {
		return nil
	}
	w.starts = w.starts[:len(w.starts)-1] // the next file needs its name
	return w.dir.Remove(segmentName(last))
}

// A Line is one of a log, without its newline.
type Line struct {
	Text []byte
	Time time.Time // at which it began; zero if that was not stored
}

// Lines reads a log line by line.
type Lines struct {
	reader *Reader
	end    int64 // the offset at which to stop

	times      *os.File
	timesOf    int64 // the start of the file that they belong to
	timesRead  int64
	stamps     []byte
	now        time.Time
	chunk      []byte // read, and not yet in a line
	chunkStart int64
	partial    *Line
	waiting    time.Time // since when partial has lacked its end
	broken     bool      // the last line was passed on without its end

	open     func() (*os.Root, error) // see Suspend
	keepFile bool
}

// Lines returns the rest of the log: as it stands or, if follow is set, as it grows.
// It must be closed before r is.
func (r *Reader) Lines(follow bool) *Lines {
	l := &Lines{reader: r, end: 1<<63 - 1, timesOf: -1}
	if !follow {
		l.end = r.presentEnd()
	}
	return l
}

// Close releases l.
func (l *Lines) Close() { l.times.Close() }

// Suspend has l hold no descriptor between calls or, with keepFile, one. The caller may then close the
// directory, which l gets from open when it reads. Only an open file can be read to its end once the log is removed.
func (l *Lines) Suspend(open func() (*os.Root, error), keepFile bool) {
	l.open, l.keepFile = open, keepFile
	l.suspend()
}

func (l *Lines) suspend() {
	l.reader.suspend(l.keepFile)
	l.times.Close()
	l.times = nil
}

// Next returns nil when it has caught up. Unless complete is set, a last line with no
// newline is held back for a moment. What follows it after that is a line of its own.
func (l *Lines) Next(complete bool) (*Line, error) {
	for {
		if len(l.chunk) == 0 {
			if err := l.fill(); errors.Is(err, io.EOF) {
				if l.partial != nil && l.waiting.IsZero() {
					l.waiting = time.Now()
				}
				if l.partial == nil || (!complete && time.Since(l.waiting) < linePatience) {
					return nil, nil //nolint:nilnil // it has caught up
				}
				return l.take(false), nil
			} else if err != nil {
				return nil, err
			}
		}
		if l.partial == nil {
			l.partial = &Line{Time: l.timeAt(l.chunkStart)}
		}
		text, rest, whole := bytes.Cut(l.chunk, []byte("\n"))
		l.partial.Text = append(l.partial.Text, text...)
		l.chunkStart, l.chunk = l.chunkStart+int64(len(l.chunk)-len(rest)), rest
		if whole && l.broken && len(bytes.TrimSuffix(l.partial.Text, []byte("\r"))) == 0 {
			l.take(true) // only its end was missing
		} else if whole || len(l.partial.Text) >= longestLine {
			return l.take(whole), nil
		}
	}
}

func (l *Lines) take(whole bool) (line *Line) {
	line, l.partial, l.waiting, l.broken = l.partial, nil, time.Time{}, !whole
	return line
}

func (l *Lines) fill() error {
	r := l.reader
	if r.offset >= l.end {
		return io.EOF
	}
	if l.open != nil {
		dir, err := l.open()
		if err == nil {
			defer dir.Close()
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		defer l.suspend()
		if err := r.resume(dir); err != nil {
			return err
		}
	}
	n, err := r.Read(r.buffer[:min(l.end-r.offset, int64(len(r.buffer)))])
	if err != nil {
		return err
	}
	l.chunk, l.chunkStart = r.buffer[:n], r.offset-int64(n)
	if l.timesOf != r.first {
		l.times.Close()
		l.times, l.timesOf, l.timesRead, l.stamps, l.now = nil, r.first, 0, nil, time.Time{}
	}
	if l.times == nil && r.dir != nil {
		l.times, _ = r.dir.Open(timesName(r.first)) // without it, the times are unknown
	}
	if l.times != nil {
		more, _ := io.ReadAll(io.NewSectionReader(l.times, l.timesRead, 1<<40)) // after a failure they stand still
		l.stamps, l.timesRead = append(l.stamps, more...), l.timesRead+int64(len(more))
	}
	return nil
}

func (l *Lines) timeAt(offset int64) time.Time {
	for ; len(l.stamps) >= stampSize && int64(binary.LittleEndian.Uint64(l.stamps)) <= offset; l.stamps = l.stamps[stampSize:] {
		l.now = time.Unix(0, int64(binary.LittleEndian.Uint64(l.stamps[8:])))
	}
	return l.now
}
