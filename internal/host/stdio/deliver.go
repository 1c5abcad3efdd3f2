package stdio

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"time"

	"github.com/contain/contain/internal/wire"
)

// Patience is how long a reader gets for the last output of a workload that is no longer wanted.
const Patience = 500 * time.Millisecond

// ErrHurried says that a reader was abandoned because the workload was no longer wanted.
var ErrHurried = errors.New("a reader was abandoned")

// Deliver finishes the relays of a workload that has ended, and returns the first
// error of any stream. If output was truncated, that is [ErrHurried] or [exec.ErrWaitDelay].
func (s *Streams) Deliver(hurried <-chan struct{}) (truncated bool, err error) {
	s.changing.Lock() // a release that came too late puts the relays back
	defer s.changing.Unlock()
	s.finishInput()
	s.leftRaw = s.pty != nil && s.pty.Raw() // which cannot be told once its relay has closed it
	for _, o := range s.outputs {
		o.Drain()
	}
	if why := s.await(hurried); why != nil && s.abandon() {
		return true, why
	}
	return false, s.failure()
}

func (s *Streams) finishInput() {
	if s.input != nil {
		s.inputErr, s.input = s.input.Finish(), nil
	}
}

func (s *Streams) failure() error {
	err := s.inputErr
	for _, o := range s.outputs {
		if o.finished() {
			err = cmp.Or(err, o.Err())
		}
	}
	return err
}

// await waits for the draining relays, or says why it gave up on them.
func (s *Streams) await(hurried <-chan struct{}) error {
	var limit, hurry <-chan time.Time
	if s.config.Streams.WaitDelay > 0 {
		limit = time.After(s.config.Streams.WaitDelay)
	}
	var since time.Time
	for _, o := range s.outputs {
		for !o.finished() {
			if hurried == nil {
				hurry = time.After(o.patience - time.Since(since))
			}
			select {
			case <-o.Done():
			case <-hurried:
				hurried, since = nil, time.Now()
			case <-hurry:
				return ErrHurried
			case <-limit:
				return exec.ErrWaitDelay
			}
		}
	}
	return nil
}

// abandon reports whether any relay had stalled. A write to the caller's memory must
// not outlast the run, and is never what stalls. One to another writer of the caller's
// cannot be interrupted, and gets a last chance to return before the run does.
func (s *Streams) abandon() (stalled bool) {
	for _, o := range s.outputs {
		if !o.prompt && !o.finished() {
			o.Abandon()
			stalled = true
		}
	}
	late, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	for _, o := range s.outputs {
		if o.prompt {
			<-o.Done()
		} else if o.file == nil {
			select {
			case <-o.Done():
			case <-late.Done():
			}
		}
	}
	return stalled
}

func (o *output) finished() bool {
	select {
	case <-o.Done():
		return true
	default:
		return false
	}
}

// ErrEnding is the error of a release that the ending overtook.
var ErrEnding = errors.New("contain: cannot release a workload that is ending")

// HandOver has each relay deliver what it holds and pause, and offers the streams
// to take, with their first error so far. If take fails, the relays go on. last
// says that the leader has gone, and needs no more input.
func (s *Streams) HandOver(hurried, ended <-chan struct{}, last bool, take func([]wire.Output, error) error) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	var paused []<-chan struct{}
	for _, o := range s.outputs {
		paused = append(paused, o.Pause())
		defer o.Resume()
	}
	var outputs []wire.Output
	for i, o := range s.outputs {
		select {
		case <-paused[i]:
			if !s.diverted {
				outputs = append(outputs, wire.Output{Source: o.source, Destination: o.file})
			}
		case <-o.Done():
		case <-hurried:
			return ErrEnding
		case <-ended:
			return os.ErrProcessDone
		}
	}
	if last {
		s.finishInput()
	}
	if err := take(outputs, s.failure()); err != nil {
		return err
	}
	for _, o := range s.outputs {
		o.Abandon()
	}
	return nil
}
