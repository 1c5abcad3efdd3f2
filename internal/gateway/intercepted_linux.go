package gateway

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/gateway/rule"
	"github.com/contain/contain/internal/helper/companion"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// An Interceptor answers the workload in place of a server. It is too heavy for
// the first program, so a gateway that needs one runs in the second.
type Interceptor interface {
	// ServeWeb takes over a connection to a host whose requests must be read.
	ServeWeb(conn net.Conn, host string, port int)
	// ServeAgent takes over a connection to the sandbox's SSH agent.
	ServeAgent(conn net.Conn)
	// Screen returns why a URL or a header must not go to a host that has no secret, or nil.
	Screen(value string) error
}

// Serve is the gateway's role in the second program.
func Serve(intercept func(*wire.Interception, Way) (Interceptor, error)) error {
	_ = os.WriteFile("/proc/self/comm", []byte(Role), 0)                 // this may not be the main thread; a title is only a help
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil { // no core file may hold a secret
		return os.NewSyscallError("prctl", err)
	}
	return companion.Serve(Role, func(settings *wire.Companion, parent companion.Parent) (companion.Service, error) {
		return start(settings.Gateway, parent, intercept)
	})
}

// A Way is an interceptor's way out, and its part in the workload's result.
type Way struct{ g *gateway }

// Dial connects to an allowed host as the gateway would for the workload.
func (w Way) Dial(host string, port int) (net.Conn, error) {
	g, to := w.g, &destination{host: host, port: port}
	outer, err := g.outside.dial(to)
	if err != nil {
		g.noteBadAnswer(to, err)
		return nil, err
	}
	a := g.account(host, port)
	conn, err := g.hold(outer.(*net.TCPConn), to, a) //nolint:forcetypeassert // dial makes no other
	if err == nil {
		g.tally.connected(a)
	}
	return conn, err
}

// Fail notes why a host could not be reached.
func (w Way) Fail(host string, port int, err error) { w.g.tally.fail(w.g.account(host, port), err, 1) }

// Record adds to the audit trail.
func (w Way) Record(event report.Event) { w.g.tally.record(event) }

// Refuse lists a request in the result. An empty remedy is none.
func (w Way) Refuse(request, remedy string) {
	w.g.tally.list(report.AccessRequest, request, remedy, 1)
}

// A held is a connection of the interceptor's. It has a place among the links, so that it is bounded and can be revoked.
type held struct {
	net.Conn
	account *account // nil if its bytes do not count
	release func()
}

// hold closes conn if it fails. With no account, conn is the workload's.
func (g *gateway) hold(conn net.Conn, to *destination, a *account) (net.Conn, error) {
	l := g.newLink(conn.(socket), "", nil) //nolint:forcetypeassert // it is a TCP or Unix connection
	l.to, l.intercepted = to, to != nil && a == nil
	if !g.links.add(l) {
		reset(l.inner)
		return nil, fmt.Errorf("the sandbox already has %d connections", g.links.most)
	}
	h := &held{conn, a, sync.OnceFunc(func() {
		g.links.remove(l)
		g.tally.change(func() {}) // for its bytes
	})}
	if to != nil && !g.rules.now().Allows(to.host, to.port) {
		h.Close()
		return nil, errors.New("it has been revoked")
	}
	return h, nil
}

func (h *held) Read(p []byte) (int, error) {
	n, err := h.Conn.Read(p)
	if h.account != nil {
		h.account.received.Add(uint64(n))
	}
	return n, err
}

func (h *held) Write(p []byte) (int, error) {
	n, err := h.Conn.Write(p)
	if h.account != nil {
		h.account.sent.Add(uint64(n))
	}
	return n, err
}

func (h *held) Close() error {
	defer h.release()
	return h.Conn.Close()
}

// intercept hands over a connection to a host, or with no destination to the SSH agent.
func (g *gateway) intercept(file *os.File, to *destination) {
	conn, err := net.FileConn(file)
	file.Close()
	if err == nil {
		conn, err = g.hold(conn, to, nil)
	}
	switch {
	case to == nil && err == nil:
		go g.interceptor.ServeAgent(conn)
	case err == nil:
		g.tally.recordVerdict(report.EventHostAllowed, rule.Join(to.host, to.port))
		go g.interceptor.ServeWeb(conn, to.host, to.port)
	case to != nil:
		Way{g}.Fail(to.host, to.port, err)
	}
}

// readsLoopback reports whether a rule is about one of the addresses to which "localhost" leads.
func (g *gateway) readsLoopback(port int) bool {
	return slices.ContainsFunc(rule.Loopbacks(), func(addr netip.Addr) bool { return g.web.Reads(addr.String(), port) })
}

// finishing reports whether the interceptor may still be passing on a request whose sender has left.
func (l *link) finishing() bool {
	if !l.intercepted || !l.inner.abandoned() {
		return false
	}
	if l.leftAt.IsZero() {
		l.leftAt = time.Now()
	}
	return time.Since(l.leftAt) < lateDialPatience
}

var errSSH = errors.New("with an SSH agent, SSH could push to any ref")

// refuseSSH ends a link whose server greets in SSH, whatever its port.
func (g *gateway) refuseSSH(l *link) {
	next := l.down.first
	l.down.first = func(data []byte) {
		if strings.HasPrefix(string(data), "SSH-") || strings.Contains(string(data), "\nSSH-") {
			g.tally.deny(l.peer, "", 1)
			g.fail(l, errSSH, false)
			reset(l.inner)
			l.nudge()
		}
		if next != nil {
			next(data)
		}
	}
}
