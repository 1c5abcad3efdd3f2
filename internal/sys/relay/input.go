package relay

import (
	"errors"
	"io"
	"os"
	"time"
)

// readerPatience is how long a finished workload waits for its input's Read to return.
const readerPatience = 100 * time.Millisecond

// An Input copies from a reader to a workload.
type Input struct {
	destination io.Closer
	result      chan error
}

// Feed starts a relay, which closes to when from ends.
func Feed(to io.WriteCloser, from io.Reader) *Input {
	in := &Input{destination: to, result: make(chan error, 1)}
	go func() {
		defer to.Close() // last, since it lets the workload finish
		_, err := io.Copy(to, from)
		if BrokenPipe(err) || errors.Is(err, os.ErrClosed) { // a program need not read its input
			err = nil
		}
		in.result <- err
	}()
	return in
}

// Finish ends the relay and returns the reader's error. A Read cannot be
// interrupted, so one that blocks is left to return in its own time.
func (in *Input) Finish() error {
	in.destination.Close()
	select {
	case err := <-in.result:
		return err
	case <-time.After(readerPatience):
		return nil
	}
}
