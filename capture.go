package contain

import (
	"fmt"
	"io"
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/contain/contain/internal/host/stdio"
)

// blockSize is the unit in which a Capture grows. One growing slice would leave copies of itself behind.
const blockSize = 64 << 10

// A Capture is a writer that keeps the beginning and the end of what it is given,
// and counts the rest. It never fails or blocks, and is safe for concurrent use.
type Capture struct {
	mu     sync.Mutex
	limit  int
	blocks [][]byte // up to limit bytes; once they are full, their second half is a ring
	oldest int      // in that ring
	total  int64
}

// NewCapture returns a Capture that keeps at most limit bytes, half from each end.
func NewCapture(limit int) *Capture { return &Capture{limit: max(limit, 0)} }

// Write implements [io.Writer].
func (c *Capture) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	rest, ring := p, c.limit-c.limit/2
	for size := c.size(); size < c.limit && len(rest) > 0; {
		if size%blockSize == 0 { // the first grows with its use
			c.blocks = append(c.blocks, make([]byte, 0, min(size, blockSize, c.limit-size)))
		}
		n := min(len(rest), blockSize-size%blockSize, c.limit-size)
		c.blocks[size/blockSize] = append(c.blocks[size/blockSize], rest[:n]...)
		rest, size = rest[n:], size+n
	}
	for rest = rest[max(0, len(rest)-ring):]; len(rest) > 0; {
		at := c.limit/2 + c.oldest
		n := copy(c.blocks[at/blockSize][at%blockSize:], rest)
		rest, c.oldest = rest[n:], (c.oldest+n)%ring
	}
	c.total += int64(len(p))
	return len(p), nil
}

func (c *Capture) size() int { return int(min(c.total, int64(c.limit))) }

// markPrompt tells the relays of a writer that cannot block.
func markPrompt(w io.Writer) io.Writer {
	if _, ok := w.(*Capture); ok {
		return stdio.Prompt{Writer: w}
	}
	return w
}

// pieces returns the kept bytes between two positions, counted in the order of their arrival. They are no copies.
func (c *Capture) pieces(from, to int) (pieces [][]byte) {
	for half := c.limit / 2; from < to; {
		at, end := from, min(to, half)
		if from >= half {
			at, end = half+(from-half+c.oldest)%(c.limit-half), to
		}
		piece := c.blocks[at/blockSize][at%blockSize:]
		piece = piece[:min(len(piece), end-from)]
		pieces, from = append(pieces, piece), from+len(piece)
	}
	return pieces
}

// cut returns the positions at which the beginning ends and the end begins, between whole characters.
func (c *Capture) cut() (headEnd, tailStart int, dropped int64) {
	if c.total <= int64(c.limit) {
		return c.size(), c.size(), 0
	}
	headEnd, tailStart = c.limit/2, c.limit/2
	last := slices.Concat(c.pieces(max(headEnd-utf8.UTFMax+1, 0), headEnd)...)
	for i, b := range slices.Backward(last) {
		if utf8.RuneStart(b) {
			if !utf8.FullRune(last[i:]) {
				headEnd -= len(last) - i
			}
			break
		}
	}
	for _, b := range slices.Concat(c.pieces(tailStart, min(tailStart+utf8.UTFMax-1, c.limit))...) {
		if utf8.RuneStart(b) {
			break
		}
		tailStart++
	}
	return headEnd, tailStart, c.total - int64(headEnd+c.limit-tailStart)
}

// text returns the pieces of [Capture.Bytes].
func (c *Capture) text() [][]byte {
	headEnd, tailStart, dropped := c.cut()
	pieces := c.pieces(0, headEnd)
	if dropped > 0 {
		pieces = append(pieces, fmt.Appendf(nil, "\n... omitting %d bytes ...\n", dropped))
	}
	return append(pieces, c.pieces(tailStart, c.size())...)
}

// Parts returns copies of the beginning and the end, and the number of bytes
// dropped between them. No UTF-8 character is split. If nothing was dropped,
// head is everything.
func (c *Capture) Parts() (head, tail []byte, dropped int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	headEnd, tailStart, dropped := c.cut()
	return slices.Concat(c.pieces(0, headEnd)...), slices.Concat(c.pieces(tailStart, c.size())...), dropped
}

// Sizes is [Capture.Parts] with lengths in place of the copies.
func (c *Capture) Sizes() (head, tail int, dropped int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	headEnd, tailStart, dropped := c.cut()
	return headEnd, c.size() - tailStart, dropped
}

// Bytes returns what was kept. If anything was dropped, a line in its place says how much.
func (c *Capture) Bytes() []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Concat(c.text()...)
}

// WriteTo writes [Capture.Bytes] to w without making a copy. The Capture keeps
// them. Its other methods wait meanwhile, so call it once the command has ended.
func (c *Capture) WriteTo(w io.Writer) (written int64, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, piece := range c.text() {
		n, err := w.Write(piece)
		if written += int64(n); err != nil {
			return written, err
		}
	}
	return written, nil
}

// String is [Capture.Bytes] as a string.
func (c *Capture) String() string { return string(c.Bytes()) }
