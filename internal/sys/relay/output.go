// Package relay copies a workload's streams where they cannot be handed over
// directly. No relay waits for an end of file: a stranger may hold the pipe.
package relay

import (
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

const (
	smallBuffer = 32 << 10
	// A busy stream gets a larger buffer, and a larger pipe.
	largeBuffer = 64 << 10
	largePipe   = 256 << 10
	// Where it can be spliced, only this much is copied at a time, as a way to wait for both ends.
	page = 4 << 10
)

// errDrained is how a source says that nothing more is buffered.
var errDrained = errors.New("drained")

var smallBuffers = sync.Pool{New: func() any { return new([smallBuffer]byte) }}

// An Output copies from a pipe or a terminal to a writer. Pause, Resume and
// Drain must not be called concurrently.
type Output struct {
	source      *source
	destination io.Writer
	meter       *Meter

	mu        sync.Mutex
	pause     *pause // asked for, and not yet over
	draining  bool
	last      bool // the reading in progress began after Drain
	abandoned atomic.Bool

	done chan struct{}
	err  error
}

type pause struct{ begun, over chan struct{} }

// Copy starts a relay, which owns from. When a write fails it closes from, so
// that the workload meets a broken pipe as it would with no relay. It calls
// finished, if that is not nil, after its last write, with what Err will return.
func Copy(to io.Writer, from *os.File, meter *Meter, finished func(error)) *Output {
	o := &Output{source: newSource(from), destination: to, meter: meter, done: make(chan struct{})}
	go func() {
		defer close(o.done)
		for o.err = o.copy(); errors.Is(o.err, errDrained); o.err = o.copy() {
			if !o.carryOn() {
				o.err = nil
				break
			}
		}
		from.Close()
		if finished != nil {
			finished(o.err)
		}
	}()
	return o
}

// carryOn sits out any pause, and reports whether there is more to copy.
func (o *Output) carryOn() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.last {
		return false
	}
	if p := o.pause; p != nil {
		close(p.begun)
		o.mu.Unlock()
		<-p.over
		o.mu.Lock()
	}
	o.source.resume()
	// What arrived during a pause is still to be delivered.
	if o.last = o.draining; o.last || o.pause != nil {
		o.source.drain()
	}
	return true
}

func (o *Output) copy() error {
	small, _ := smallBuffers.Get().(*[smallBuffer]byte)
	defer smallBuffers.Put(small)
	buffer, busy := small[:], false
	var splice func()
	for !o.abandoned.Load() {
		n, err := o.source.Read(buffer)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if o.abandoned.Load() {
			break
		}
		if err := o.deliver(buffer[:n]); err != nil {
			return err
		}
		switch {
		case n < len(buffer):
		case splice != nil:
			o.meter.begin()
			splice()
			o.meter.end()
		case !busy:
			o.source.grow(largePipe)
			if busy, splice = true, splicer(o.destination, o.source); splice != nil {
				buffer = buffer[:page]
			} else {
				buffer = make([]byte, largeBuffer)
			}
		}
	}
	return nil
}

func (o *Output) deliver(data []byte) error {
	o.meter.begin()
	defer o.meter.end()
	n, err := o.destination.Write(data)
	if err == nil && n < len(data) {
		return io.ErrShortWrite
	}
	return err
}

// Drain has the relay deliver what is buffered and then finish.
func (o *Output) Drain() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.draining = true
	o.source.drain()
}

// Pause has the relay deliver what is buffered and then stop reading, so that
// another can take the stream over. The channel is closed when it has, unless
// it finishes first. Resume must follow.
func (o *Output) Pause() <-chan struct{} {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.pause = &pause{begun: make(chan struct{}), over: make(chan struct{})}
	o.source.drain()
	return o.pause.begun
}

// Resume ends a pause.
func (o *Output) Resume() {
	o.mu.Lock()
	defer o.mu.Unlock()
	close(o.pause.over)
	o.pause = nil
}

// Abandon has a paused or draining relay finish without beginning another write.
func (o *Output) Abandon() { o.abandoned.Store(true) }

// Done is closed when the relay has finished.
func (o *Output) Done() <-chan struct{} { return o.done }

// Err says, once the relay has finished, why output was lost.
func (o *Output) Err() error { return o.err }

// DrainAll delivers what the relays hold, and reports whether that was everything.
// It abandons those that take longer than patience.
func DrainAll(outputs []*Output, patience time.Duration) (whole bool) {
	for _, output := range outputs {
		output.Drain()
	}
	deadline, whole := time.Now().Add(patience), true
	for _, output := range outputs {
		select {
		case <-output.Done():
		case <-time.After(time.Until(deadline)):
			output.Abandon()
			whole = false
		}
	}
	return whole
}

// diskPatience outlasts a busy disk, and still bounds the wait for a dead server's.
const diskPatience = 10 * time.Second

// Patience returns how long a last write to file is worth waiting for. That is
// forReader, unless the file is a regular one, which has no reader to stall it.
func Patience(file *os.File, forReader time.Duration) time.Duration {
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		return diskPatience
	}
	return forReader
}
