package contain

import (
	"errors"
	"fmt"
	"math"
	"os"
	"strings"
	"time"

	"github.com/contain/contain/internal/ending"
	"github.com/contain/contain/internal/lease"
)

var errEnding = errors.New("contain: cannot release a workload that is ending")

// A question is a request that awaits its answer.
type question struct {
	answer   chan *lease.Answer
	releases bool
}

// receive returns the supervisor's next notice. A refusal is an error.
func (r *run) receive() (lease.Notice, error) {
	notice, err := r.supervisor.Receive()
	if notice.Refused != "" {
		err = fmt.Errorf("%w%s", lease.ErrProtocol, strings.TrimPrefix(notice.Refused, lease.ErrProtocol.Error()))
	}
	return notice, err
}

// send passes a request to the supervisor, if it is still this workload's.
func (r *run) send(request lease.Request, asked *question) error {
	r.asking.Lock()
	defer r.asking.Unlock()
	if r.alive.Err() != nil {
		return r.tooLate()
	}
	if asked != nil {
		r.mu.Lock()
		r.pending = append(r.pending, *asked)
		r.mu.Unlock()
	}
	if request.Stop != nil && request.Stop.Manner != lease.Noted {
		r.expectEnd()
	}
	if err := r.supervisor.Send(request); err != nil {
		if !lease.Broken(err) { // its answers would be out of step from here on
			r.supervisor.Kill()
		}
		return r.tooLate()
	}
	return nil
}

// tooLate is the error for a request that the end of the workload overtook.
func (r *run) tooLate() error {
	r.overtaken.Store(true)
	return os.ErrProcessDone
}

// ask sends a request and waits for its answer. It fails with
// [os.ErrProcessDone] if the workload finishes first.
func (r *run) ask(request lease.Request) (*lease.Answer, error) {
	q := question{answer: make(chan *lease.Answer, 1), releases: request.Release != nil}
	if err := r.send(request, &q); err != nil {
		return nil, err
	}
	for {
		select {
		case answer := <-q.answer:
			if answer.Failure != nil {
				return nil, answer.Failure
			}
			return answer, nil
		case <-r.alive.Done():
			if len(q.answer) == 0 {
				return nil, r.tooLate()
			}
		case <-time.After(prodInterval):
			r.supervisor.Continue()
		}
	}
}

// answered delivers an answer, and reports whether it granted a release.
func (r *run) answered(answer *lease.Answer) (released bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.pending) == 0 {
		return false
	}
	q := r.pending[0]
	r.pending = r.pending[1:]
	q.answer <- answer
	return q.releases && answer.Failure == nil
}

// stop asks for the ending.
func (r *run) stop(stop lease.Stop) error {
	r.unwanted()
	return r.send(lease.Request{Stop: &stop}, nil)
}

// expectEnd holds the supervisor to an ending that is due. The caller holds r.asking.
func (r *run) expectEnd() {
	const slack = 10 * time.Second
	grace := min(r.start.Policy.Grace, math.MaxInt64/2)
	r.watchdog.arm(r.supervisor, grace+ending.KillLimit+slack)
}

// release hands the workload, and the relays of its output, to the supervisor.
func (r *run) release() error {
	r.handover.Lock()
	defer r.handover.Unlock()
	if r.alive.Err() != nil {
		return os.ErrProcessDone
	}
	defer r.streams.reattach()
	if !r.streams.detach(r.wanted.Done(), r.alive.Done()) {
		return errEnding
	}
	_, err := r.ask(lease.Request{Release: &lease.Release{Outputs: r.streams.handover(), Idle: r.idle}})
	if err == nil {
		r.streams.abandon()
	}
	return err
}
