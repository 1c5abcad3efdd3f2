// Package relay copies a workload's streams where they cannot be handed over
// directly. No relay waits for an end of file: a stranger may hold the pipe.
package relay

import (
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"

	"github.com/contain/contain/internal/idle"
)

const (
	smallBuffer = 32 << 10
	// largeBuffer is the size of a busy stream's buffer, and of its pipe.
	largeBuffer = 256 << 10
)

var smallBuffers = sync.Pool{New: func() any { return new([smallBuffer]byte) }}

// An Output copies from a pipe or a terminal to a writer.
type Output struct {
	source      *source
	destination io.Writer
	meter       *idle.Meter

	keep, abandoned atomic.Bool
	done            chan struct{}
	ended           bool // the source is closed
	err             error
}

// Copy starts a relay, which owns from. When a write fails it closes from, so
// that the workload meets a broken pipe as it would with no relay. It calls
// finished, if that is not nil, after its last write.
func Copy(to io.Writer, from *os.File, meter *idle.Meter, finished func()) *Output {
	o := &Output{source: newSource(from), destination: to, meter: meter, done: make(chan struct{})}
	go func() {
		defer close(o.done)
		o.err = o.copy()
		if o.ended = o.err != nil || !o.keep.Load(); o.ended {
			from.Close()
			if finished != nil {
				finished()
			}
		}
	}()
	return o
}

func (o *Output) copy() error {
	small, _ := smallBuffers.Get().(*[smallBuffer]byte)
	defer smallBuffers.Put(small)
	buffer := small[:]
	for !o.abandoned.Load() {
		n, err := o.source.Read(buffer)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := o.deliver(buffer[:n]); err != nil {
			return err
		}
		if n == smallBuffer && len(buffer) == smallBuffer {
			buffer = make([]byte, largeBuffer)
			o.source.grow(largeBuffer)
		}
	}
	return nil
}

func (o *Output) deliver(data []byte) error {
	o.meter.Begin()
	defer o.meter.End()
	n, err := o.destination.Write(data)
	if err == nil && n < len(data) {
		return io.ErrShortWrite
	}
	return err
}

// Drain has the relay deliver what is buffered and then finish.
func (o *Output) Drain() { o.source.drain() }

// Detach is Drain for a stream that lives on, and that [Output.Source] will return.
func (o *Output) Detach() {
	o.keep.Store(true)
	o.Drain()
}

// Abandon has a draining relay finish after the write that it is in.
func (o *Output) Abandon() { o.abandoned.Store(true) }

// Done is closed when the relay has finished. The methods below need that.
func (o *Output) Done() <-chan struct{} { return o.done }

// Err returns why output was lost.
func (o *Output) Err() error { return o.err }

// Source returns the stream of a detached relay, or nil if it has ended.
func (o *Output) Source() *os.File {
	if o.ended {
		return nil
	}
	return o.source.file
}
