package host

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/contain/contain/internal/sys/serial"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// A link is a run's conversation with its supervisor.
type link struct {
	*process
	borrowed bool // from a pool
	claims   []wire.Claim
	watchdog watchdog

	over      chan struct{} // closed when the supervisor has no more to say
	overtaken atomic.Bool   // a request found that the workload had ended

	sending sync.Mutex // keeps questions in the order of their answers
	mu      sync.Mutex
	pending []chan *wire.Answer
}

func newLink(s *process, borrowed bool) *link {
	l := &link{process: s, borrowed: borrowed, over: make(chan struct{})}
	l.watchdog.link = l
	return l
}

// claim makes the supervisor answer for something that is about to be created.
func (l *link) claim(claim wire.Claim) {
	l.claims = append(l.claims, claim)
	_ = l.lease.Send(wire.Request{Claim: &claim}) // a dead supervisor shows at the launch
}

// replace goes on with a new supervisor in place of one that has died.
func (l *link) replace(s *process) {
	_ = l.wait()
	claims := l.claims
	l.process, l.borrowed, l.claims = s, false, nil
	for _, claim := range claims {
		l.claim(claim)
	}
}

// A lostError is the end of a lease at a time when the leader may be running.
type lostError struct{ error }

// start has the leader launched. A refusal is a [*wire.Failure].
func (l *link) start(ctx context.Context, start *wire.Start) (wire.Started, error) {
	l.watchdog.arm(launchPatience)
	defer l.watchdog.disarm()
	hurried := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(hurried)
		l.watchdog.arm(cancelPatience)
	})
	defer func() {
		if !stop() {
			<-hurried
		}
	}()

	unsent := l.lease.Send(wire.Request{Start: start})
	if unsent != nil && !wire.Broken(unsent) && !l.watchdog.fired() {
		return wire.Started{}, fmt.Errorf("pass the command to the supervisor: %w", unsent)
	}
	notice, err := l.receive() // one that has left may have said why
	switch {
	case l.borrowed && !l.watchdog.fired() && (unsent != nil || wire.Broken(err)):
		return wire.Started{}, errStale
	case notice.Started != nil:
		return *notice.Started, nil
	case notice.StartFailed != nil:
		return wire.Started{}, notice.StartFailed
	}
	return wire.Started{}, lostError{cmp.Or(err, wire.ErrProtocol)}
}

// receive returns the supervisor's next notice. A refusal is an error.
func (l *link) receive() (wire.Notice, error) {
	notice, err := l.lease.Receive()
	if notice.Refused != "" {
		err = fmt.Errorf("%w%s", wire.ErrProtocol, strings.TrimPrefix(notice.Refused, wire.ErrProtocol.Error()))
	}
	if notice.Answer != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		if len(l.pending) > 0 {
			l.pending[0] <- notice.Answer
			l.pending = l.pending[1:]
		}
	}
	return notice, err
}

// send passes a request to the supervisor, if it is still this workload's. The
// answer goes to answers, unless that is nil.
func (l *link) send(request wire.Request, answers chan *wire.Answer) error {
	l.sending.Lock()
	defer l.sending.Unlock()
	if serial.Closed(l.over) {
		return l.tooLate()
	}
	if answers != nil {
		l.mu.Lock()
		l.pending = append(l.pending, answers)
		l.mu.Unlock()
	}
	if err := l.lease.Send(request); err != nil {
		if !wire.Broken(err) { // its answers would be out of step from here on
			l.kill()
		}
		return l.tooLate()
	}
	return nil
}

func (l *link) tooLate() error {
	l.overtaken.Store(true)
	return os.ErrProcessDone
}

// ask sends a request and waits for its answer. It fails with [os.ErrProcessDone]
// if the workload finishes first. A supervisor that takes longer than patience is stuck.
func (l *link) ask(request wire.Request, patience time.Duration) (*wire.Answer, error) {
	answers := make(chan *wire.Answer, 1)
	if err := l.send(request, answers); err != nil {
		return nil, err
	}
	for {
		select {
		case answer := <-answers:
			return answer, answer.Failure.Err()
		case <-l.over:
			if len(answers) == 0 {
				return nil, l.tooLate()
			}
		case <-time.After(prodInterval):
			if patience -= prodInterval; patience <= 0 {
				l.watchdog.arm(0)
			}
			l.wake()
		}
	}
}

func (l *link) members() ([]report.Process, error) {
	answer, err := l.ask(wire.Request{Inspect: &wire.Inspect{Members: true}}, launchPatience)
	if err != nil {
		return nil, err
	}
	return answer.Members, nil
}

// end sees to it that nothing more is sent to a supervisor that may go on to serve another.
func (l *link) end() {
	close(l.over)
	l.sending.Lock()
	defer l.sending.Unlock()
	l.watchdog.disarm()
}
