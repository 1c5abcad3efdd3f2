package contain

import (
	"cmp"
	"context"
	"fmt"
	"time"
)

// deliveryPatience is how long a reader gets for the last output of a workload
// that was ended, or whose caller no longer wants to wait.
const deliveryPatience = 500 * time.Millisecond

// deliverOutput finishes the relays of a workload that has ended, and returns
// the first error of any stream.
func (r *run) deliverOutput() (err error) {
	s := &r.streams
	if s.input != nil {
		err = s.input.Finish()
	}
	if len(s.outputs) == 0 {
		return err
	}
	if s.pty != nil && r.result.ExitCode == nil && !r.result.Kept && s.pty.Raw() {
		defer func() {
			if !r.result.OutputTruncated {
				s.pty.Repair()
			}
		}()
	}
	for _, o := range s.outputs {
		o.Drain()
	}
	if abandoned := r.awaitOutputs(); abandoned != nil {
		r.result.OutputTruncated = true
		return abandoned
	}
	for _, o := range s.outputs {
		err = cmp.Or(err, o.Err())
	}
	return err
}

// awaitOutputs waits for the draining relays, or says why it gave up on them.
func (r *run) awaitOutputs() (abandoned error) {
	var limit <-chan time.Time
	if r.cmd.WaitDelay > 0 {
		limit = time.After(r.cmd.WaitDelay)
	}
	var hurried time.Time
	var hurry <-chan time.Time
	wanted := r.wanted.Done()
	for i := 0; i < len(r.streams.outputs) && abandoned == nil; {
		o := r.streams.outputs[i]
		if !hurried.IsZero() {
			hurry = time.After(o.patience - time.Since(hurried))
		}
		select {
		case <-o.Done():
			i++
		case <-wanted:
			wanted, hurried = nil, time.Now()
		case <-hurry:
			if !o.finished() { // its time may have run out while another was awaited
				abandoned = r.whyAbandoned()
			}
		case <-limit:
			abandoned = ErrWaitDelay
		}
	}
	if abandoned == nil {
		return nil
	}
	// A write to the caller's memory must not outlast Wait, and is never what stalls.
	stalled := false
	for _, o := range r.streams.outputs {
		if o.prompt {
			<-o.Done()
		} else if !o.finished() {
			o.Abandon()
			stalled = true
		}
	}
	if !stalled {
		return nil
	}
	return abandoned
}

func (r *run) whyAbandoned() error {
	cause := context.Canceled
	switch {
	case r.overdue.Load():
		cause = ErrTimeout
	case r.context().Err() != nil:
		cause = r.contextErr()
	}
	return fmt.Errorf("contain: the output of %s was not all read: %w", r.cmd.program(), cause)
}
