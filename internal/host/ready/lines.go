package ready

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"regexp"
	"sync"

	"github.com/contain/contain/internal/sys/printable"
)

// maxLine is how much of the end of an endless line is still matched.
const maxLine = 16 << 10

// Lines watches a workload's output for a line that matches a pattern, with or
// without its colours. A line need not be finished, so a prompt can match.
type Lines struct {
	pattern *regexp.Regexp
	matched chan struct{}
	once    sync.Once
}

// NewLines returns a watch for pattern.
func NewLines(pattern *regexp.Regexp) *Lines {
	return &Lines{pattern: pattern, matched: make(chan struct{})}
}

// Stream returns a writer for one stream of output. It never fails.
func (l *Lines) Stream() io.Writer { return &stream{Lines: l} }

// Probe is a [Probe] that waits for the match.
func (l *Lines) Probe(ctx context.Context) error {
	select {
	case <-l.matched:
	case <-ctx.Done():
	}
	if !l.Matched() {
		return fmt.Errorf("no line of its output matches %#q", l.pattern)
	}
	return nil
}

// Matched reports whether a line has matched.
func (l *Lines) Matched() bool {
	select {
	case <-l.matched:
		return true
	default:
		return false
	}
}

type stream struct {
	*Lines
	line []byte
}

func (s *stream) Write(p []byte) (int, error) {
	for part := range bytes.Lines(p) {
		if s.Matched() {
			break
		}
		s.line = append(s.line, part...)
		if s.matches(bytes.TrimRight(s.line, "\r\n")) {
			s.once.Do(func() { close(s.matched) })
		}
		if part[len(part)-1] == '\n' {
			s.line = s.line[:0]
		} else if excess := len(s.line) - maxLine; excess > 0 {
			s.line = append(s.line[:0], s.line[excess:]...)
		}
	}
	return len(p), nil
}

func (s *stream) matches(line []byte) bool {
	return s.pattern.Match(line) ||
		bytes.IndexByte(line, '\x1b') >= 0 && s.pattern.MatchString(printable.Tail(line, len(line)))
}
