//go:build unix

package terminal

import (
	"bytes"
	"io"
	"slices"
	"time"
)

// Display returns the writer for what the workload's terminal shows, which passes it on to to.
func (p *PTY) Display(to io.Writer) io.Writer {
	if p.keyboard == nil && p.screen == nil {
		return to
	}
	return display{p, to}
}

type display struct {
	*PTY
	to io.Writer
}

func (d display) Write(data []byte) (int, error) {
	shown := data
	if k := d.keyboard; k != nil {
		k.mu.Lock()
		k.adjustLocked() // a program turns echo off before it prompts for a password, and so must the host
		shown = k.echo.remove(shown)
		k.mu.Unlock()
	}
	// The screen keeps translating newlines, for the neighbours' sake, and so puts these back.
	if modes, err := modesOf(d.screen); err == nil && translates(modes) {
		shown = bytes.ReplaceAll(shown, []byte("\r\n"), []byte("\n"))
	}
	if _, err := d.to.Write(shown); err != nil {
		return 0, err
	}
	return len(data), nil
}

// echoPatience is how long an echo is expected. One that is later is shown.
const echoPatience = 2 * time.Second

// An echo is the second showing of a line that the host's terminal has shown already.
type echo struct {
	text  []byte
	until time.Time
}

func (e *echo) expect(text []byte) {
	if time.Now().After(e.until) {
		e.text = nil
	}
	e.text, e.until = append(e.text, text...), time.Now().Add(echoPatience)
}

// remove takes the echo out of output, a line at a time, since an answer may come between two.
func (e *echo) remove(output []byte) []byte {
	for from := 0; len(e.text) > 0 && time.Now().Before(e.until); {
		line := e.text
		if end := bytes.IndexByte(line, '\n'); end >= 0 {
			line = line[:end+1]
		}
		at := bytes.Index(output[from:], line)
		if at < 0 && bytes.HasPrefix(line, output[from:]) { // the rest is still to come
			e.text = e.text[len(output)-from:]
			return output[:from]
		} else if at < 0 {
			break
		}
		from += at
		output, e.text = slices.Concat(output[:from], output[from+len(line):]), e.text[len(line):]
	}
	return output
}
