package gateway

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/contain/contain/internal/gateway/inspect"
	"github.com/contain/contain/internal/gateway/rule"
	"github.com/contain/contain/report"
)

// partingPatience is how long a connection that is over may take to deliver what it holds.
const partingPatience = time.Second

// A link joins a connection inside the sandbox to one outside.
type link struct {
	peer    string       // as a message names it; empty if the gateway itself answers
	to      *destination // this and account are nil unless the workload made the connection
	account *account
	began   time.Time
	wake    chan struct{}

	intercepted bool      // inner is the workload's connection to the interceptor, and there is no outer
	leftAt      time.Time // when an ending first found that abandoned

	inner, outer *side
	up, down     pump        // from the workload, and to it
	connected    atomic.Bool // outer and the pumps are set
	sentAtAnswer int64       // what up had written when down last wrote
	heardNothing bool        // the workload closed before a byte or an end came; set before down is done

	severed  atomic.Bool // its host has been revoked
	refused  atomic.Bool // the gateway has refused a request
	answered atomic.Bool // the peer has spoken to the workload during an upload
	awaited  atomic.Bool // an ending waits for its bytes
	failing  sync.Once
}

func (g *gateway) newLink(inner socket, peer string, a *account) *link {
	return &link{peer: peer, account: a, began: time.Now(), wake: make(chan struct{}, 1), inner: &side{socket: inner, table: g.innerSockets}}
}

func (l *link) connect(outer *side) {
	a := cmp.Or(l.account, new(account))
	l.outer = outer
	resetOnClose(outer, true) // until the workload has ended its half in order
	l.up = pump{from: l.inner, to: outer, moved: &a.sent, done: make(chan struct{})}
	l.down = pump{from: outer, to: l.inner, moved: &a.received, done: make(chan struct{}), admit: l.admitAnswer}
	l.connected.Store(true)
}

// nudge has the link look whether it is over.
func (l *link) nudge() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// forward continues a connection from the workload.
func (g *gateway) forward(conn *os.File, to *destination) {
	l := g.newLink(conn, rule.Join(to.host, to.port), g.account(to.host, to.port))
	l.to = to
	if !g.links.add(l) {
		g.tally.deny(l.peer, "", 1)
		g.fail(l, fmt.Errorf("the sandbox already has %d connections", g.links.most), l.holdsData() && l.inner.abandoned())
		reset(conn)
		return
	}
	go func() {
		defer g.links.remove(l)
		if !g.rules.now().Allows(to.host, to.port) { // it was revoked before the link could be found
			reset(conn)
			return
		}
		g.tally.recordVerdict(report.EventHostAllowed, l.peer)
		outer, err := g.outside.dial(to)
		if err != nil {
			g.noteBadAnswer(to, err)
			g.fail(l, err, l.holdsData() && l.closesSoon())
			reset(conn)
			return
		}
		g.tally.connected(l.account)
		defer g.tally.change(func() {}) // for its bytes
		l.connect(&side{socket: outer})
		switch {
		case l.severed.Load():
			reset(outer)
		case to.port == rule.HTTPPort || to.port == rule.HTTPSPort:
			g.relay(l, g.check(l, to, l.account))
		default:
			g.relay(l, nil)
		}
	}()
}

func (g *gateway) noteBadAnswer(to *destination, err error) {
	if bad, ok := errors.AsType[badAnswer](err); ok {
		g.tally.deny(rule.Join(to.host, to.port), bad.objection.Remedy(to.host, bad.addr, to.port), 1)
	}
}

// publish continues a connection from the machine.
func (g *gateway) publish(conn *os.File, port int) {
	place := &link{} // which has no connection inside yet
	if !g.links.add(place) {
		reset(conn)
		return
	}
	go func() {
		inner, err := g.inside.Dial(port)
		if err != nil {
			reset(conn)
			g.links.remove(place)
			return
		}
		l := g.newLink(inner, "a client of port "+strconv.Itoa(port), nil)
		l.connect(&side{socket: conn, table: g.outerSockets})
		g.links.replace(place, l)
		defer g.links.remove(l)
		g.relay(l, nil)
	}()
}

// A checkFunc copies the start of what the workload sends. If it refuses that, it returns what to tell the workload.
type checkFunc func(downDone <-chan struct{}) (refusal []byte, err error)

// check returns the inspection of a connection to a web server.
func (g *gateway) check(l *link, to *destination, a *account) checkFunc {
	switched := make(chan bool, 1)
	l.down.first = func(data []byte) { switched <- bytes.HasPrefix(data, []byte("HTTP/1.1 101")) }
	return func(downDone <-chan struct{}) ([]byte, error) {
		err := inspect.Check(inspect.Stream{
			From: l.inner, To: &l.up, Pass: l.up.pass,
			Allowed: func(claimed string) bool {
				host, ok := rule.Claimed(claimed)
				return ok && g.rules.now().Allows(host, to.port) && !g.web.Reads(host, to.port) // whose rules this connection would avoid
			},
			Screen: func(value string) error {
				if g.interceptor == nil {
					return nil
				}
				return g.interceptor.Screen(value)
			},
			Switched: func() bool {
				select {
				case is := <-switched:
					return is
				case <-downDone:
					return len(switched) > 0 && <-switched
				}
			},
		})
		if refusal, ok := errors.AsType[*inspect.Refusal](err); ok {
			return g.refuse(refusal, to, a), nil
		}
		return nil, err
	}
}

// refuse notes a refusal, and words it in the client's protocol.
func (g *gateway) refuse(refusal *inspect.Refusal, to *destination, a *account) []byte {
	text := "contain: " + refusal.Error()
	switch host, valid := rule.Claimed(refusal.Host); {
	case refusal.Screened: // the host is allowed
		g.tally.record(report.Event{Kind: report.EventRequestRefused, Host: rule.Join(to.host, to.port), Detail: refusal.Problem})
		g.tally.fail(a, refusal, 1)
	case refusal.Problem != "":
		g.tally.deny(rule.Join(to.host, to.port), "", 1)
		g.tally.fail(a, refusal, 1)
	case valid && rule.Remedy(host, to.port) != "" && !g.web.Reads(host, to.port):
		g.tally.deny(rule.Join(host, to.port), rule.Remedy(host, to.port), 1)
		text += "; to allow it: " + rule.Remedy(host, to.port)
	default:
		g.tally.deny(refusal.Host, "", 1)
	}
	if refusal.TLS {
		const alert, fatal, accessDenied = 21, 2, 49
		return []byte{alert, 3, 3, 0, 2, fatal, accessDenied}
	}
	return []byte("HTTP/1.1 403 Forbidden\r\nContent-Type: text/plain\r\nConnection: close\r\nContent-Length: " + strconv.Itoa(len(text)+1) + "\r\n\r\n" + text + "\n")
}

// relay copies both ways until both have ended, and closes the link.
func (g *gateway) relay(l *link, check checkFunc) {
	if g.noSSH && l.to != nil {
		g.refuseSSH(l)
	}
	go func() {
		if err := l.down.pass(math.MaxInt64); l.refused.Load() {
			close(l.down.done)
		} else {
			l.heardNothing = l.down.written.Load() == 0 && l.inner.abandoned()
			l.down.end(err)
			if l.down.failed() {
				_, _ = io.Copy(io.Discard, l.outer) // a peer that is held up in a write would not read the rest
			}
		}
	}()
	go g.upload(l, check)
	switch stalled := l.watch(g.patience); {
	case l.refused.Load():
		<-l.up.done
		l.outer.Close()
		l.inner.Close()
		return
	case stalled != nil:
		g.fail(l, stalled, true)
	case l.lostUnawares():
		g.fail(l, errors.New("it broke the connection"), true)
	}
	l.close()
}

// upload copies what the workload sends.
func (g *gateway) upload(l *link, check checkFunc) {
	var refusal []byte
	var err error
	if check != nil {
		refusal, err = check(l.down.done)
	}
	if refusal != nil {
		l.sendRefusal(refusal)
		close(l.up.done)
		return
	}
	if err == nil {
		err = l.up.pass(math.MaxInt64)
	}
	if l.droppedByItsKernel(err) {
		g.fail(l, errUnread, true)
	}
	l.up.end(err)
}

// sendRefusal lets earlier requests be answered first.
func (l *link) sendRefusal(refusal []byte) {
	l.refused.Store(true)
	closeWrite(l.outer)
	_ = l.outer.SetReadDeadline(time.Now().Add(partingPatience))
	_ = l.inner.SetWriteDeadline(time.Now().Add(2 * partingPatience))
	<-l.down.done
	_, _ = l.inner.Write(refusal)
	// Closing with bytes unread would reset the connection, and the client might never see why.
	closeWrite(l.inner)
	_ = l.inner.SetReadDeadline(time.Now().Add(partingPatience))
	_, _ = io.Copy(io.Discard, l.inner)
}
