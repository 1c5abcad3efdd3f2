package goplugin

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"sync"
)

// longestHandshake is the longest line that go-plugin can read.
const longestHandshake = bufio.MaxScanTokenSize - 1

var errLongLine = errors.New("line too long")

// A handshake is a plugin's standard output as go-plugin reads it: the first
// line, and then end of file. go-plugin would discard the rest, but stops reading
// at a long line and so blocks the plugin. Write never blocks.
type handshake struct {
	settled chan struct{} // closed when there is a line, or there will be none

	mu    sync.Mutex
	line  []byte
	cause error // of there being none, unless that is the plugin's end
	read  int   // how much of line
}

func newHandshake() *handshake { return &handshake{settled: make(chan struct{})} }

func (h *handshake) Write(p []byte) (int, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.isSettled() {
		return len(p), nil
	}
	text, _, whole := bytes.Cut(p, []byte("\n"))
	h.line = append(h.line, text...)
	if len(h.line) > longestHandshake {
		h.settle(errLongLine)
	} else if whole {
		h.line = append(h.line, '\n')
		h.settle(nil)
	}
	return len(p), nil
}

func (h *handshake) Read(p []byte) (int, error) {
	<-h.settled
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.cause != nil || h.read == len(h.line) {
		return 0, io.EOF
	}
	n := copy(p, h.line[h.read:])
	h.read += n
	return n, nil
}

// end notes that the plugin will write no more. An unfinished line stands.
func (h *handshake) end() { h.abandon(nil) }

// abandon stops waiting for the line, and reports whether it was still awaited.
func (h *handshake) abandon(cause error) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.isSettled() {
		return false
	}
	h.settle(cause)
	return true
}

// state returns what there is of the line, and why it was not passed on.
func (h *handshake) state() (printed string, cause error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return string(h.line), h.cause
}

func (h *handshake) settle(cause error) {
	h.cause = cause
	close(h.settled)
}

func (h *handshake) isSettled() bool {
	select {
	case <-h.settled:
		return true
	default:
		return false
	}
}
