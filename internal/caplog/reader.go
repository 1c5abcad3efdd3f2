package caplog

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Reader reads a log that may still be growing.
type Reader struct {
	// Missed, if set, is told of bytes that left the log before the Reader
	// came to them.
	Missed func(n int64)

	dir    *os.Root
	buffer [32 << 10]byte
	file   *os.File
	first  int64 // the offset in the stream of the first byte of file
	offset int64 // and of the next byte to read
}

// Open returns a Reader at the oldest byte of the log in dir. The error matches
// [fs.ErrNotExist] if there is no log.
func Open(dir *os.Root) (*Reader, error) {
	r := &Reader{dir: dir}
	if err := r.advance(); errors.Is(err, io.EOF) {
		return nil, fs.ErrNotExist
	} else if err != nil {
		return nil, err
	}
	return r, nil
}

// Close releases the Reader, but not its directory.
func (r *Reader) Close() error { return r.file.Close() }

// Read returns [io.EOF] when it has caught up. A later call may find more.
func (r *Reader) Read(p []byte) (int, error) {
	for {
		if n, err := r.readFile(p); !errors.Is(err, io.EOF) {
			return n, err
		}
		if starts := segments(r.dir); len(starts) == 0 || starts[len(starts)-1] <= r.first {
			return 0, io.EOF
		}
		// The file is complete now, but may have grown since that read.
		if n, err := r.readFile(p); !errors.Is(err, io.EOF) {
			return n, err
		}
		if err := r.advance(); err != nil {
			return 0, err
		}
	}
}

// CopyPresent copies the rest of the log as it stands. Unlike [io.Copy] it ends
// even if the log grows faster than w takes it.
func (r *Reader) CopyPresent(ctx context.Context, w io.Writer) error {
	var end int64 = math.MaxInt64
	if starts := segments(r.dir); len(starts) > 0 {
		end = starts[len(starts)-1]
		if info, err := r.dir.Stat(segmentName(end)); err == nil {
			end += info.Size()
		}
	}
	return r.copyUpTo(ctx, w, end)
}

// Follow copies the log as it grows, until ended reports that it is complete.
func (r *Reader) Follow(ctx context.Context, w io.Writer, ended func() bool) error {
	const shortest, longest = time.Millisecond, 50 * time.Millisecond
	for pause := shortest; ; pause = min(2*pause, longest) {
		last, before := ended(), r.offset
		if err := r.copyUpTo(ctx, w, math.MaxInt64); err != nil || last {
			return err
		}
		if r.offset > before {
			pause = shortest
		}
		time.Sleep(pause)
	}
}

func (r *Reader) copyUpTo(ctx context.Context, w io.Writer, end int64) error {
	for r.offset < end {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		n, err := r.Read(r.buffer[:min(end-r.offset, int64(len(r.buffer)))])
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		if _, err := w.Write(r.buffer[:n]); err != nil {
			return err
		}
	}
	return nil
}

// SeekTail moves to the first of the last lines lines, or to the oldest byte if
// the log holds fewer.
func (r *Reader) SeekTail(lines int) error {
	search := tailSearch{lines: lines}
	for _, start := range slices.Backward(segments(r.dir)) {
		file, err := r.dir.Open(segmentName(start))
		if errors.Is(err, fs.ErrNotExist) {
			break
		} else if err != nil {
			return err
		}
		r.use(file, start)
		at, found, err := search.scan(file)
		if err != nil {
			return err
		}
		r.offset += at
		if _, err := file.Seek(at, io.SeekStart); err != nil || found {
			return err
		}
	}
	return nil
}

// A tailSearch counts lines backwards through one file after another.
type tailSearch struct {
	lines int
	begun bool
}

func (s *tailSearch) scan(file *os.File) (at int64, found bool, err error) {
	end, err := file.Seek(0, io.SeekEnd)
	if err != nil || s.lines == 0 {
		return end, true, err
	}
	buffer := make([]byte, 32<<10)
	for end > 0 {
		block := buffer[:min(end, int64(len(buffer)))]
		end -= int64(len(block))
		if _, err := file.ReadAt(block, end); err != nil {
			return 0, false, err
		}
		for i, c := range slices.Backward(block) {
			// A newline at the very end closes the last line; it starts none.
			if c == '\n' && s.begun {
				if s.lines--; s.lines == 0 {
					return end + int64(i) + 1, true, nil
				}
			}
			s.begun = true
		}
	}
	return 0, false, nil
}

func (r *Reader) readFile(p []byte) (int, error) {
	n, err := r.file.Read(p)
	r.offset += int64(n)
	return n, err
}

// advance opens the oldest file after the present one.
func (r *Reader) advance() error {
	for {
		starts := segments(r.dir)
		i := slices.IndexFunc(starts, func(start int64) bool { return r.file == nil || start > r.first })
		if i < 0 {
			return io.EOF
		}
		file, err := r.dir.Open(segmentName(starts[i]))
		if errors.Is(err, fs.ErrNotExist) && !slices.Contains(segments(r.dir), starts[i]) {
			continue // the writer has just dropped it
		} else if err != nil {
			return err
		}
		if gap := starts[i] - r.offset; gap > 0 && r.Missed != nil {
			r.Missed(gap)
		}
		r.use(file, starts[i])
		return nil
	}
}

func (r *Reader) use(file *os.File, start int64) {
	if r.file != nil {
		r.file.Close()
	}
	r.file, r.first, r.offset = file, start, start
}

// segments lists where each file of the log starts, in order. A directory that
// has been removed has none.
func segments(dir *os.Root) []int64 {
	entries, _ := fs.ReadDir(dir.FS(), ".")
	var starts []int64
	for _, entry := range entries {
		start, err := strconv.ParseInt(strings.TrimPrefix(entry.Name(), segmentPrefix), 10, 64)
		if err == nil && entry.Name() == segmentName(start) {
			starts = append(starts, start)
		}
	}
	slices.Sort(starts)
	return starts
}
