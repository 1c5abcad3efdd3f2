package contain

import (
	"fmt"
	"io"
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/contain/contain/internal/host/stdio"
)

// A Capture is a writer that keeps the beginning and the end of what it is given,
// and counts the rest. It never fails or blocks, and is safe for concurrent use.
type Capture struct {
	mu         sync.Mutex
	limit      int
	head, tail []byte // tail is a ring once it is full
	oldest     int    // in tail
	total      int64
}

// NewCapture returns a Capture that keeps at most limit bytes, half from each end.
func NewCapture(limit int) *Capture { return &Capture{limit: max(limit, 0)} }

// Write implements [io.Writer].
func (c *Capture) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	n := len(p)
	c.total += int64(n)
	p = fill(&c.head, p, c.limit/2)
	p = fill(&c.tail, p, c.limit-c.limit/2)
	for p = p[max(0, len(p)-len(c.tail)):]; len(p) > 0; {
		copied := copy(c.tail[c.oldest:], p)
		p, c.oldest = p[copied:], (c.oldest+copied)%len(c.tail)
	}
	return n, nil
}

// markPrompt tells the relays of a writer that cannot block.
func markPrompt(w io.Writer) io.Writer {
	if _, ok := w.(*Capture); ok {
		return stdio.Prompt{Writer: w}
	}
	return w
}

// fill appends as much of p as fits, and returns the rest.
func fill(buffer *[]byte, p []byte, size int) []byte {
	n := min(len(p), size-len(*buffer))
	*buffer = append(*buffer, p[:n]...)
	return p[n:]
}

// Parts returns copies of the beginning and the end, and the number of bytes
// dropped between them. No UTF-8 character is split. If nothing was dropped,
// head is everything.
func (c *Capture) Parts() (head, tail []byte, dropped int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	head, tail = slices.Clone(c.head), slices.Concat(c.tail[c.oldest:], c.tail[:c.oldest])
	if c.total <= int64(c.limit) {
		return append(head, tail...), nil, 0
	}
	for i := len(head) - 1; i >= 0 && i > len(head)-utf8.UTFMax; i-- {
		if utf8.RuneStart(head[i]) {
			if !utf8.FullRune(head[i:]) {
				head = head[:i]
			}
			break
		}
	}
	for i := 1; i < utf8.UTFMax && len(tail) > 0 && !utf8.RuneStart(tail[0]); i++ {
		tail = tail[1:]
	}
	return head, tail, c.total - int64(len(head)+len(tail))
}

// Bytes returns what was kept. If anything was dropped, a line in its place says how much.
func (c *Capture) Bytes() []byte {
	head, tail, dropped := c.Parts()
	if dropped == 0 {
		return head
	}
	return fmt.Appendf(head, "\n... omitting %d bytes ...\n%s", dropped, tail)
}

// String is [Capture.Bytes] as a string.
func (c *Capture) String() string { return string(c.Bytes()) }
