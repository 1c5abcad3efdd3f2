package gateway

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sys/descriptor"
	"github.com/contain/contain/internal/sys/serial"
)

// The gateway accepts bytes long before their destination does, and the workload takes them
// for sent. So a link lasts until they have arrived. If they cannot, the workload gets a
// reset, and if it has closed the connection by then, the loss goes into its result.

const (
	// stallPatience is how long a peer may take none of the bytes of a command that has ended.
	stallPatience = 20 * time.Second
	// orphanPatience is the same while it runs on, and about what its kernel would allow.
	orphanPatience = 2 * time.Minute
	// lateDialPatience is the age up to which a connection that is not yet made holds up an ending.
	lateDialPatience = 5 * time.Second
	// closePatience is how long a program that has written its last may take to close.
	closePatience = 200 * time.Millisecond
	// roomPatience is how long a connection waits for a place.
	roomPatience = time.Second
	// The kernel has no event for an acknowledgement, nor for a close that follows a shutdown.
	shortestPause, longestPause = time.Millisecond, 500 * time.Millisecond

	// farewell is the size of a goodbye such as TLS's close_notify, which peers often do not wait for.
	farewell = 512
)

var (
	errAbandoned = errors.New("the workload has closed the connection")
	errCutOff    = errors.New("it was still being waited for when the workload ended")
	errUnread    = errors.New("it closed the connection with input unread, which drops what is still waiting to be sent")
)

// watch returns when neither direction can move any more. The error says why the workload's bytes were given up.
func (l *link) watch(patience time.Duration) error {
	var up, down progress
	var again <-chan time.Time
	upDone, downDone, pause := l.up.done, l.down.done, shortestPause
	for {
		select {
		case <-upDone:
			upDone, pause = nil, shortestPause
		case <-downDone:
			downDone, pause = nil, shortestPause
		case <-l.wake:
		case <-again:
			if pause < longestPause && 2*pause >= longestPause {
				l.inner.probe()
			}
			pause = min(2*pause, longestPause)
		}
		innerGone, outerGone := l.inner.abandoned(), l.outer.abandoned()
		sent, received := outerGone || l.up.failed() || l.delivered(), innerGone || l.down.failed() || l.down.arrived()
		untold := innerGone && outerGone && downDone != nil // down is about to say how the peer ended
		limit := orphanPatience
		if l.awaited.Load() {
			limit = patience
		}
		switch {
		case (sent && received && !untold) || l.refused.Load():
			return nil
		case innerGone && up.stalled(&l.up) > limit:
			return fmt.Errorf("it took nothing for %v", limit)
		case innerGone && up.stalled(&l.up) > partingPatience && l.up.undelivered() == 0:
			return nil // its check of a request waits for an answer that nobody wants
		case outerGone && down.stalled(&l.down) > partingPatience && l.inner.queued(unix.SIOCINQ) >= bufferSize:
			return nil // the workload is held up in a write, and does not read
		}
		if again = nil; upDone == nil || downDone == nil || innerGone || outerGone {
			again = time.After(pause)
		}
	}
}

// A progress follows how much of a direction has arrived.
type progress struct {
	bytes int64
	since time.Time
}

// stalled returns for how long nothing has.
func (p *progress) stalled(of *pump) time.Duration {
	if bytes := of.written.Load() - of.to.queued(unix.SIOCOUTQ); bytes != p.bytes || p.since.IsZero() {
		p.bytes, p.since = bytes, time.Now()
	}
	return time.Since(p.since)
}

// delivered reports whether the workload has sent its last, and nothing is left to wait for.
func (l *link) delivered() bool {
	return l.up.arrived() || (serial.Closed(l.up.done) && l.onlyFarewell() && l.up.queued(unix.SIOCOUTQNSD) == 0)
}

func (l *link) onlyFarewell() bool {
	return l.down.written.Load() > 0 && l.up.undelivered() <= farewell
}

// admitAnswer comes before bytes go to the workload. Bytes for a socket that it has
// closed would make its kernel drop what that still has to send.
func (l *link) admitAnswer() error {
	sent := l.up.written.Load()
	uploading := sent > 0 && l.up.undelivered() > farewell
	if uploading && l.inner.abandoned() {
		return errAbandoned
	}
	// What up holds is left out, since the peer may have that already.
	waiting := uploading && l.inner.queued(unix.SIOCINQ)+l.outer.queued(unix.SIOCOUTQ) > farewell
	// A slow workload has nothing waiting when its upload is turned down, and writes on before it reads.
	if waiting || sent-l.sentAtAnswer >= bufferSize {
		l.answered.Store(true)
	}
	l.sentAtAnswer = sent
	return nil
}

// lostUnawares reports whether the peer has gone without bytes that the workload takes for
// sent. A peer that first answered, or ended its half in order, has told it otherwise, unless that end came
// too late. Even then a few bytes are no loss: a probe of a port sends them.
func (l *link) lostUnawares() bool {
	lost := l.up.undelivered()
	told := l.answered.Load() || (l.down.endedInOrder() && (!l.heardNothing || lost <= farewell))
	return l.account != nil && !told && lost > 0 && !l.onlyFarewell() && l.closesSoon()
}

// droppedByItsKernel reports whether the upload, which ended with err, was cut short by a close with input
// unread. A reset does not say how much was dropped, so the sign is that it came while bytes were backed up.
func (l *link) droppedByItsKernel(err error) bool {
	wasReset := errors.Is(err, unix.ECONNRESET) || (errors.Is(err, io.EOF) && !l.inner.endedInOrder())
	return wasReset && !errors.As(err, new(writeError)) && l.up.backedUp && l.down.written.Load() > 0
}

// closesSoon reports whether the workload leaves the connection, rather than wait for an answer.
func (l *link) closesSoon() bool {
	for pause := shortestPause; !l.inner.abandoned(); pause *= 2 {
		if pause > closePatience {
			return false
		}
		time.Sleep(pause)
	}
	return true
}

// holdsData reports whether the workload has written to a connection that is not
// yet made. The start of a TLS handshake does not count, since it needs an answer.
func (l *link) holdsData() bool {
	const handshake = 22
	first := []byte{handshake}
	_ = descriptor.Control(l.inner, func(fd int) error { // which leaves first as it is if there is none
		_, _, err := unix.Recvfrom(fd, first, unix.MSG_PEEK)
		return err
	})
	return first[0] != handshake
}

// fail notes why a connection failed, once. lost says that the workload cannot know.
func (g *gateway) fail(l *link, cause error, lost bool) {
	l.failing.Do(func() {
		if l.account != nil {
			g.tally.fail(l.account, cause, 1)
		}
		if lost {
			g.tally.lose(l.began, fmt.Sprintf("could not deliver all that it sent to %s: %v", l.peer, cause))
		}
	})
}

// deliver reports whether bytes are still on their way from a command that began at
// since and has ended, or from the whole workload if since is zero. With cut, it gives them up.
func (g *gateway) deliver(since time.Time, cut bool) (pending bool) {
	for _, l := range g.links.all() {
		if (l.peer == "" && !l.intercepted) || l.began.Before(since) {
			continue
		}
		if since.IsZero() {
			l.inner.left.Store(true)
		}
		if l.intercepted {
			pending = pending || (!cut && l.finishing())
			continue
		}
		connected := l.connected.Load()
		if !l.inner.abandoned() || (connected && (l.refused.Load() || l.delivered())) {
			continue
		}
		switch {
		case !cut && (connected || time.Since(l.began) < lateDialPatience):
			pending = true
			l.awaited.Store(true)
			l.nudge()
		case connected:
			g.fail(l, errCutOff, l.up.undelivered() > 0 && !l.onlyFarewell())
			reset(l.outer)
		default:
			g.fail(l, errCutOff, l.holdsData())
			reset(l.inner)
		}
	}
	return pending
}

// close ends both connections. One that did not get all that was meant for it is reset.
func (l *link) close() {
	up, down := l.up.endedInOrder() && l.delivered(), l.down.endedInOrder()
	if !up {
		reset(l.outer)
	}
	if !down {
		reset(l.inner)
	}
	l.outer.Close()
	l.inner.Close()
}

// links is the connections that are open.
type links struct {
	most int

	mu    sync.Mutex
	open  map[*link]bool
	freed chan struct{} // if not nil, a connection has found no place; closed when there is one
}

// add reports false if there is no place. Some may be held by connections that the workload has
// closed, so the first to find none waits a moment.
func (ls *links) add(l *link) bool {
	added, freed := ls.tryAdd(l)
	if freed == nil {
		return added
	}
	for _, other := range ls.all() {
		other.nudge()
	}
	select {
	case <-freed:
		return ls.add(l)
	case <-time.After(roomPatience):
		return false
	}
}

func (ls *links) tryAdd(l *link) (added bool, freed <-chan struct{}) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if len(ls.open) >= ls.most {
		if ls.freed != nil {
			return false, nil
		}
		ls.freed = make(chan struct{})
		return false, ls.freed
	}
	if ls.open == nil {
		ls.open = map[*link]bool{}
	}
	ls.open[l] = true
	return true, nil
}

func (ls *links) replace(old, l *link) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	delete(ls.open, old)
	ls.open[l] = true
}

func (ls *links) remove(l *link) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	delete(ls.open, l)
	if ls.freed != nil {
		close(ls.freed)
		ls.freed = nil
	}
}

func (ls *links) all() []*link {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return slices.Collect(maps.Keys(ls.open))
}
