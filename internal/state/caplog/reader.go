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
	"syscall"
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

	// SeekTail sets these, so that the writer can neither add to a tail nor drop part of it.
	held    []segment // that follow file
	tailEnd *int64
}

// A segment is an open file of the log, as it was at one moment.
type segment struct {
	file        *os.File
	start, size int64
}

func closeSegments(held []segment) {
	for _, s := range held {
		s.file.Close()
	}
}

// Open returns a Reader at the oldest byte of the log in dir. The error matches
// [fs.ErrNotExist] if there is no log.
func Open(dir *os.Root) (*Reader, error) {
	r := &Reader{dir: dir, first: -1}
	if err := r.advance(); errors.Is(err, io.EOF) {
		return nil, fs.ErrNotExist
	} else if err != nil {
		return nil, err
	}
	return r, nil
}

// Close releases the Reader, but not its directory.
func (r *Reader) Close() error {
	closeSegments(r.held)
	return r.file.Close()
}

// Offset returns the place in the stream of the next byte to be read.
func (r *Reader) Offset() int64 { return r.offset }

// Read returns [io.EOF] when it has caught up. A later call may find more.
func (r *Reader) Read(p []byte) (int, error) {
	for {
		if n, err := r.readFile(p); !errors.Is(err, io.EOF) {
			return n, err
		}
		if starts, err := listSegments(r.dir); err != nil {
			return 0, err
		} else if len(r.held) == 0 && (len(starts) == 0 || starts[len(starts)-1] <= r.first) {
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

// CopyPresent copies the rest of the log as it stands, or as it stood at
// [Reader.SeekTail]. Unlike [io.Copy] it ends even if the log grows faster than w takes it.
func (r *Reader) CopyPresent(ctx context.Context, w io.Writer) error {
	return r.copyUpTo(ctx, w, r.presentEnd())
}

func (r *Reader) presentEnd() int64 {
	if r.tailEnd != nil {
		return *r.tailEnd
	}
	var end int64 = math.MaxInt64
	if starts := segments(r.dir); len(starts) > 0 {
		end = starts[len(starts)-1]
		if info, err := r.dir.Stat(segmentName(end)); err == nil {
			end += info.Size()
		}
	}
	return end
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
	const tries = 100
	for try := 1; ; try++ {
		tail, at, overtaken, err := findTail(r.dir, lines)
		if err != nil || (overtaken && try < tries) {
			closeSegments(tail)
			if err != nil {
				return err
			}
			continue
		}
		if len(tail) == 0 { // the log has been removed, or never holds still
			r.tailEnd = new(r.offset)
			return nil
		}
		closeSegments(r.held)
		r.use(tail[0].file, tail[0].start)
		last := tail[len(tail)-1]
		r.offset, r.held, r.tailEnd = r.offset+at, tail[1:], new(last.start+last.size)
		_, err = r.file.Seek(at, io.SeekStart)
		return err
	}
}

// findTail returns the files that hold the last lines, oldest first, and where in
// the first of them those begin. It is overtaken if the writer dropped one that it needed.
func findTail(dir *os.Root, lines int) (tail []segment, at int64, overtaken bool, err error) {
	// All are opened before any is read, which would give the writer time.
	for _, start := range slices.Backward(segments(dir)) {
		file, err := dir.Open(segmentName(start))
		if overtaken = errors.Is(err, fs.ErrNotExist); overtaken {
			break
		} else if err != nil {
			return tail, 0, false, err
		}
		tail = slices.Insert(tail, 0, segment{file: file, start: start})
	}
	search := tailSearch{lines: lines}
	for i := range slices.Backward(tail) {
		info, err := tail[i].file.Stat()
		if err != nil {
			return tail, 0, false, err
		}
		tail[i].size = info.Size()
		if at, found, err := search.scan(tail[i]); found || err != nil {
			closeSegments(tail[:i])
			return tail[i:], at, false, err
		}
	}
	return tail, 0, overtaken, nil
}

// A tailSearch counts lines backwards through one file after another.
type tailSearch struct {
	lines int
	begun bool
}

func (s *tailSearch) scan(in segment) (at int64, found bool, err error) {
	end := in.size
	if s.lines == 0 {
		return end, true, nil
	}
	buffer := make([]byte, 32<<10)
	for end > 0 {
		block := buffer[:min(end, int64(len(buffer)))]
		end -= int64(len(block))
		if _, err := in.file.ReadAt(block, end); err != nil {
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
	if r.file == nil { // it was dropped while the Reader was suspended
		return 0, io.EOF
	}
	n, err := r.file.Read(p)
	r.offset += int64(n)
	return n, err
}

// suspend lets go of the directory and, unless keepFile is set, of the present file.
func (r *Reader) suspend(keepFile bool) {
	closeSegments(r.held)
	if r.held, r.dir = nil, nil; !keepFile {
		r.file.Close()
		r.file = nil
	}
}

// resume follows suspend. dir is nil if the log has been removed.
func (r *Reader) resume(dir *os.Root) (err error) {
	if r.dir = dir; r.file != nil || dir == nil {
		return nil
	}
	if r.file, err = dir.Open(segmentName(r.first)); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	_, err = r.file.Seek(r.offset-r.first, io.SeekStart)
	return err
}

// advance opens the oldest file after the present one.
func (r *Reader) advance() error {
	if len(r.held) > 0 {
		r.moveTo(r.held[0].file, r.held[0].start)
		r.held = r.held[1:]
		return nil
	}
	for {
		starts, err := listSegments(r.dir)
		if err != nil {
			return err
		}
		i := slices.IndexFunc(starts, func(start int64) bool { return start > r.first })
		if i < 0 {
			return io.EOF
		}
		file, err := r.dir.Open(segmentName(starts[i]))
		if errors.Is(err, fs.ErrNotExist) && !slices.Contains(segments(r.dir), starts[i]) {
			continue // the writer has just dropped it
		} else if err != nil {
			return err
		}
		r.moveTo(file, starts[i])
		return nil
	}
}

func (r *Reader) moveTo(file *os.File, start int64) {
	if gap := start - r.offset; gap > 0 && r.Missed != nil {
		r.Missed(gap)
	}
	r.use(file, start)
}

func (r *Reader) use(file *os.File, start int64) {
	if r.file != nil {
		r.file.Close()
	}
	r.file, r.first, r.offset = file, start, start
}

// segments is listSegments for those who can do without.
func segments(dir *os.Root) []int64 {
	starts, _ := listSegments(dir)
	return starts
}

// listSegments lists where each file of the log starts, in order. A directory that
// has been removed has none. It fails only for want of a descriptor.
func listSegments(dir *os.Root) ([]int64, error) {
	if dir == nil {
		return nil, nil
	}
	file, err := dir.Open(".")
	if errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) {
		return nil, err
	} else if err != nil {
		return nil, nil //nolint:nilerr // systems differ in how they say that it has gone
	}
	defer file.Close()
	// In a Root, ReadDir leaves out what has gone since it was listed, which can be the whole log.
	names, _ := file.Readdirnames(0)
	var starts []int64
	for _, name := range names {
		start, err := strconv.ParseInt(strings.TrimPrefix(name, segmentPrefix), 10, 64)
		if err == nil && name == segmentName(start) {
			starts = append(starts, start)
		}
	}
	slices.Sort(starts)
	return starts, nil
}
