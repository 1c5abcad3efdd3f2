package agent

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sys/printable"
)

// Of one command's output, the first keptHead and at least the last keptTail bytes can be fetched.
const (
	keptHead = 1 << 20
	keptTail = 3 << 20
)

// An output is what a command and its background processes print, as plain text.
// It never holds them up. Offsets count the bytes of that text.
type output struct {
	pipe *os.File

	mu         sync.Mutex
	partial    []byte // a character or control sequence that is not whole yet
	head, tail []byte
	size       int64
	returned   int64 // how much of it results have covered
	replaced   bool  // since the last result, some bytes were not UTF-8
	closed     bool  // no process has the pipe any more
	discarded  bool  // nothing is kept from now on
}

// newOutput returns an output, and the end of its pipe to give to the command.
func newOutput() (*output, *os.File, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	o := &output{pipe: r}
	go o.collect()
	return o, w, nil
}

func (o *output) collect() {
	defer o.pipe.Close()
	conn, _ := o.pipe.SyscallConn() // it fails only for a nil file
	for closed := false; !closed; {
		err := conn.Read(func(fd uintptr) (done bool) {
			o.mu.Lock()
			defer o.mu.Unlock()
			n := o.read(int(fd))
			closed = o.closed
			return n > 0 || closed
		})
		closed = closed || err != nil
	}
}

// catchUp takes in all that has been written so far.
func (o *output) catchUp() {
	conn, _ := o.pipe.SyscallConn()
	_ = conn.Control(func(fd uintptr) { // it fails once all has been read
		o.mu.Lock()
		defer o.mu.Unlock()
		// The read after the last byte finds out whether a writer remains.
		for left, _ := unix.IoctlGetInt(int(fd), unix.TIOCINQ); left >= 0; {
			left -= max(o.read(int(fd)), 1)
		}
	})
}

var buffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// read takes in what one read of the pipe gives, without waiting.
func (o *output) read(fd int) int {
	buffer, _ := buffers.Get().(*[64 << 10]byte)
	defer buffers.Put(buffer)
	n, err := unix.Read(fd, buffer[:])
	if errors.Is(err, syscall.EAGAIN) {
		return 0
	}
	o.closed = n <= 0
	data := append(o.partial, buffer[:max(n, 0)]...) //nolint:gocritic // partial is replaced below
	whole := len(data)
	if !o.closed {
		whole = printable.Whole(data)
	}
	o.partial = slices.Clone(data[whole:])
	o.add(string(data[:whole]))
	return n
}

func (o *output) add(text string) {
	o.replaced = o.replaced || !utf8.ValidString(text)
	text = printable.Plain(strings.ToValidUTF8(text, "\ufffd"))
	if o.size += int64(len(text)); o.discarded {
		return
	}
	n := min(len(text), keptHead-len(o.head))
	o.head, o.tail = append(o.head, text[:n]...), append(o.tail, text[n:]...)
	if len(o.tail) > keptTail+keptTail/3 {
		o.tail = o.tail[:copy(o.tail, o.tail[len(o.tail)-keptTail:])]
	}
}

// discard frees the text. The pipe is still read, or a background process would die of writing to it.
func (o *output) discard() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.head, o.tail, o.discarded = nil, nil, true
}

// state returns how much memory the text takes, and whether more may come.
func (o *output) state() (held int, open bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(o.head) + len(o.tail), !o.closed
}

// span returns the whole characters between two offsets, from the first that is still kept
// up to the next that is not, and the offset at which they begin.
func (o *output) span(from, to int64) (string, int64) {
	kept, start := o.tail, o.size-int64(len(o.tail))
	if start == int64(len(o.head)) && from < start && to > start {
		kept, start = slices.Concat(o.head[from:], o.tail[:min(to, o.size)-start]), from
	} else if from < int64(len(o.head)) {
		kept, start = o.head, 0
	}
	from = min(max(from, start), start+int64(len(kept)))
	text := kept[from-start : max(from, min(to, start+int64(len(kept))))-start]
	for len(text) > 0 && !utf8.RuneStart(text[0]) {
		text, from = text[1:], from+1
	}
	return strings.ToValidUTF8(string(text), ""), from
}

// An excerpt is the new output for one result.
type excerpt struct {
	text               string
	droppedAt, dropped int64
	end                int64
	replaced           bool
}

// take returns the beginning and the end of what no result has covered, about limit bytes in all.
func (o *output) take(limit int) excerpt {
	o.catchUp()
	o.mu.Lock()
	defer o.mu.Unlock()
	from, e := o.returned, excerpt{replaced: o.replaced, end: o.size}
	o.returned, o.replaced = o.size, false
	if text, at := o.span(from, min(o.size, from+int64(limit))); at == from && int64(len(text)) == o.size-from {
		e.text = text
		return e
	}
	first, at := o.span(from, from+int64(limit/2))
	if at != from {
		first = ""
	}
	e.droppedAt = from + int64(len(first))
	last, at := o.span(max(e.droppedAt, o.size-int64(limit-limit/2)), o.size)
	e.dropped = at - e.droppedAt
	e.text = fmt.Sprintf("%s\n... omitting %d bytes ...\n%s", first, e.dropped, last)
	return e
}

// fetch returns up to limit bytes from an offset, or from the next one that is kept, and the size of all.
func (o *output) fetch(offset int64, limit int) (text string, at, size int64) {
	o.catchUp()
	o.mu.Lock()
	defer o.mu.Unlock()
	_, at = o.span(offset, offset+utf8.UTFMax)
	text, at = o.span(at, at+int64(max(limit, utf8.UTFMax)))
	return text, at, o.size
}

// last returns the end of the text, to quote.
func (o *output) last() string {
	const quoted = 400
	o.catchUp()
	o.mu.Lock()
	defer o.mu.Unlock()
	text, _ := o.span(max(0, o.size-quoted), o.size)
	return strings.TrimSpace(text)
}
