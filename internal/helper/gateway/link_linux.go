package gateway

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/contain/contain/internal/helper/gateway/inspect"
	"github.com/contain/contain/internal/helper/gateway/rule"
)

// partingPatience is how long a connection that is over may take to deliver what it holds.
const partingPatience = time.Second

// A link joins a connection inside the sandbox to one outside.
type link struct {
	inner, outer socket
	up, down     pump // from the workload, and to it
	// cutOff, if not nil, is called if the gateway must exit before the workload's last bytes have left.
	cutOff func()
}

// forward continues a connection from the workload.
func (g *gateway) forward(conn *os.File, to *destination) {
	account := g.account(to.host, to.port)
	l := &link{inner: conn, cutOff: func() { g.ledger.fail(account, errors.New("it was still being waited for when the workload ended"), 1) }}
	if !g.links.add(l) {
		g.ledger.deny(rule.Join(to.host, to.port), "", 1)
		g.ledger.fail(account, fmt.Errorf("the sandbox already has %d connections", g.links.most), 1)
		reset(conn)
		return
	}
	go func() {
		defer g.links.remove(l)
		outer, err := g.outside.dial(to)
		if err != nil {
			g.noteFailure(to, account, err)
			reset(conn)
			return
		}
		g.ledger.connected(account)
		defer g.ledger.change(func() {}) // for its bytes
		g.links.connect(l, conn, outer, account)
		if to.port == rule.HTTPPort || to.port == rule.HTTPSPort {
			g.relay(l, g.check(l, to, account))
		} else {
			g.relay(l, nil)
		}
	}()
}

func (g *gateway) noteFailure(to *destination, a *account, err error) {
	g.ledger.fail(a, err, 1)
	if bad, ok := errors.AsType[badAnswer](err); ok {
		remedy := ""
		if bad.objection == rule.Loopback || bad.objection == rule.Own {
			remedy = rule.Remedy(bad.addr.String(), to.port)
		}
		g.ledger.deny(rule.Join(to.host, to.port), remedy, 1)
	}
}

// publish continues a connection from the machine.
func (g *gateway) publish(conn *os.File, port int) {
	l := &link{}
	if !g.links.add(l) {
		reset(conn)
		return
	}
	go func() {
		defer g.links.remove(l)
		inner, err := g.inside.Dial(port)
		if err != nil {
			reset(conn)
			return
		}
		g.links.connect(l, inner, conn, new(account))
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
				return ok && g.rules.Allows(host, to.port)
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
	if host, valid := rule.Claimed(refusal.Host); refusal.Problem != "" {
		g.ledger.deny(rule.Join(to.host, to.port), "", 1)
		g.ledger.fail(a, refusal, 1)
	} else if valid && rule.Remedy(host, to.port) != "" {
		g.ledger.deny(rule.Join(host, to.port), rule.Remedy(host, to.port), 1)
		text += "; to allow it: " + rule.Remedy(host, to.port)
	} else {
		g.ledger.deny(refusal.Host, "", 1)
	}
	if refusal.TLS {
		const alert, fatal, accessDenied = 21, 2, 49
		return []byte{alert, 3, 3, 0, 2, fatal, accessDenied}
	}
	return []byte("HTTP/1.1 403 Forbidden\r\nContent-Type: text/plain\r\nConnection: close\r\nContent-Length: " + strconv.Itoa(len(text)+1) + "\r\n\r\n" + text + "\n")
}

// relay copies both ways until both have ended, and closes the link.
func (g *gateway) relay(l *link, check checkFunc) {
	defer l.inner.Close()
	defer l.outer.Close()
	var refused atomic.Bool
	downDone := make(chan struct{})
	go func() {
		defer close(downDone)
		if err := l.down.pass(math.MaxInt64); !refused.Load() {
			l.down.end(err)
		}
	}()

	var refusal []byte
	var err error
	if check != nil {
		refusal, err = check(downDone)
	}
	if refusal != nil { // earlier requests are answered first
		refused.Store(true)
		closeWrite(l.outer)
		_ = l.outer.SetReadDeadline(time.Now().Add(partingPatience))
		_ = l.inner.SetWriteDeadline(time.Now().Add(2 * partingPatience))
		g.links.sent(l)
		<-downDone
		_, _ = l.inner.Write(refusal)
		// Closing with bytes unread would reset the connection, and the client might never see why.
		closeWrite(l.inner)
		_ = l.inner.SetReadDeadline(time.Now().Add(partingPatience))
		_, _ = io.Copy(io.Discard, l.inner)
		return
	}
	if err == nil {
		err = l.up.pass(math.MaxInt64)
	}
	l.up.end(err)
	g.links.sent(l)
	<-downDone
}

// end passes on how one direction ended, and leaves the other open if it can.
func (p *pump) end(err error) {
	if _, failed := errors.AsType[writeError](err); failed {
		// The destination has gone, but what it sent before may still be read.
		_ = p.from.SetWriteDeadline(time.Now().Add(partingPatience))
		_ = p.to.SetReadDeadline(time.Now().Add(partingPatience))
	} else if errors.Is(err, io.EOF) {
		closeWrite(p.to)
	} else {
		reset(p.to)
		p.from.Close()
	}
}

// links is the connections that are open.
type links struct {
	most int

	mu      sync.Mutex
	count   int
	sending map[*link]bool // those on which the workload may have bytes that have not left
	quiet   chan struct{}  // if not nil, closed when there are none
}

func (ls *links) add(l *link) bool {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.count >= ls.most {
		return false
	}
	if ls.sending == nil {
		ls.sending = map[*link]bool{}
	}
	ls.count++
	ls.sending[l] = true
	return true
}

func (ls *links) connect(l *link, inner, outer socket, a *account) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l.inner, l.outer = inner, outer
	l.up, l.down = pump{from: inner, to: outer, moved: &a.sent}, pump{from: outer, to: inner, moved: &a.received}
}

func (ls *links) sent(l *link) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if delete(ls.sending, l); len(ls.sending) == 0 && ls.quiet != nil {
		close(ls.quiet)
		ls.quiet = nil
	}
}

func (ls *links) remove(l *link) {
	ls.sent(l)
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.count--
}

// finish waits until all that the workload sent has left. A program may write and exit, and its kernel would deliver that.
func (ls *links) finish(patience time.Duration) {
	quiet := make(chan struct{})
	ls.mu.Lock()
	ls.quiet = quiet
	ls.mu.Unlock()
	ls.sent(nil)
	select {
	case <-quiet:
		return
	case <-time.After(patience):
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for l := range ls.sending {
		if l.cutOff != nil {
			l.cutOff()
		}
		if l.outer != nil {
			resetOnClose(l.outer)
		}
	}
}
