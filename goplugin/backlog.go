package goplugin

import (
	"bytes"
	"sync"

	"github.com/contain/contain"
)

const (
	// backlogLimit is how far a plugin's log may run ahead of the host's logger.
	backlogLimit = 1 << 20
	// excerptLimit is how much of it the error of a failed start quotes.
	excerptLimit = 4 << 10
)

// A backlog carries a plugin's standard error to go-plugin. It is a pipe with a
// buffer that outlives the writer, so that a slow logger neither delays the end
// of a workload nor loses its last words.
type backlog struct {
	excerpt *contain.Capture

	mu      sync.Mutex
	changed sync.Cond
	unread  bytes.Buffer
	ended   bool
}

func newBacklog() *backlog {
	b := &backlog{excerpt: contain.NewCapture(excerptLimit)}
	b.changed.L = &b.mu
	return b
}

func (b *backlog) Write(p []byte) (int, error) {
	_, _ = b.excerpt.Write(p) // it never fails
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.unread.Len() >= backlogLimit && !b.ended {
		b.changed.Wait()
	}
	if !b.ended {
		b.unread.Write(p)
		b.changed.Broadcast()
	}
	return len(p), nil
}

func (b *backlog) Read(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.unread.Len() == 0 && !b.ended {
		b.changed.Wait()
	}
	b.changed.Broadcast()
	return b.unread.Read(p) // which gives io.EOF when it is empty
}

// Close is for the reader. The plugin may write on, to no effect.
func (b *backlog) Close() error {
	b.end()
	return nil
}

// end takes no more. What is there can still be read.
func (b *backlog) end() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.ended = true
	b.changed.Broadcast()
}
