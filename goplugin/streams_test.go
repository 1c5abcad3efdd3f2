package goplugin

import (
	"bufio"
	"bytes"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"unicode"
)

// However the output is cut up, go-plugin gets its first line if it could have
// read that, and otherwise nothing.
func FuzzHandshake(f *testing.F) {
	f.Add("1|1|unix|/s|grpc|\r\nmore\n", 0, 3)
	f.Add("unfinished", 0, 1)
	f.Add("", 0, 1)
	f.Add("\n", longestHandshake, 4096)
	f.Add("\n", longestHandshake+1, 4096)
	f.Fuzz(func(t *testing.T, text string, padding, chunk int) {
		output := strings.Repeat("x", min(max(padding, 0), 2*longestHandshake)) + text
		h := newHandshake()
		for part := range slices.Chunk([]byte(output), min(max(chunk, 1), len(output)+1)) {
			if n, err := h.Write(part); n != len(part) || err != nil {
				t.Fatalf("wrote %d of %d bytes: %v", n, len(part), err)
			}
		}
		h.end()
		direct, forwarded := bufio.NewScanner(strings.NewReader(output)), bufio.NewScanner(h)
		if direct.Scan() != forwarded.Scan() || direct.Text() != forwarded.Text() {
			t.Errorf("got %.40q, want %.40q", forwarded.Text(), direct.Text())
		}
		if forwarded.Scan() || forwarded.Err() != nil {
			t.Errorf("after the first line: %.40q, %v", forwarded.Text(), forwarded.Err())
		}
	})
}

func FuzzIndent(f *testing.F) {
	f.Add("one\r\n\x1b]0;title\a\ttwo\xff\u202e")
	f.Fuzz(func(t *testing.T, log string) {
		for line := range strings.SplitSeq(indent(log), "\n") {
			if !strings.HasPrefix(line, "\t") || strings.ContainsFunc(line, func(c rune) bool { return c != '\t' && !unicode.IsGraphic(c) }) {
				t.Errorf("%q gave the line %q", log, line)
			}
		}
	})
}

func TestBacklogHoldsBackAFlood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, chunk := newBacklog(), bytes.Repeat([]byte("x"), backlogLimit/4)
		written := 0
		go func() {
			for range 12 {
				n, _ := b.Write(chunk)
				written += n
			}
			b.end()
		}()
		synctest.Wait()
		if written != backlogLimit {
			t.Errorf("%d bytes were taken with no reader", written)
		}
		if n, err := io.Copy(io.Discard, b); n != 3*backlogLimit || err != nil {
			t.Errorf("read %d bytes: %v", n, err)
		}
	})
}
