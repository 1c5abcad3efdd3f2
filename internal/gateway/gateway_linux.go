package gateway

import (
	"fmt"
	"net/netip"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/gateway/inside"
	"github.com/contain/contain/internal/gateway/rule"
	"github.com/contain/contain/internal/helper/companion"
	"github.com/contain/contain/internal/sys/descriptor"
	"github.com/contain/contain/internal/sys/relay"
	"github.com/contain/contain/internal/sys/reserve"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// The bounds. A low limit on open files lowers them.
const (
	maxConnections = 4096 // at once
	maxListeners   = 8192 // one for each port of each name that has been looked up
)

const (
	// shortagePause separates attempts to accept while there is no descriptor or memory.
	shortagePause = 20 * time.Millisecond
	// threads is enough for the poller, the goroutine that runs, and those in a brief system call.
	threads = 6
)

func init() {
	companion.Enter(Role, func(settings *wire.Companion, parent companion.Parent) (companion.Service, error) {
		return start(settings.Gateway, parent, nil)
	})
}

type gateway struct {
	rules   *permits
	inside  *inside.Channel
	outside *outside
	tally   *tally
	names   *names
	links   links

	patience     time.Duration // see stallPatience
	innerSockets *socketTable  // nil if the kernel has none
	outerSockets *socketTable  // for the clients of published ports

	services services

	web         rule.Web
	interceptor Interceptor // nil in the first program
	noSSH       bool        // it would be a way round the rules for pushes

	mu        sync.Mutex
	sources   []*source // of what the workload does
	listeners map[netip.AddrPort]listener
}

func start(s *wire.Gateway, parent companion.Parent, intercept func(*wire.Interception, Way) (Interceptor, error)) (companion.Service, error) {
	rules, err := rule.ParseAll(s.Allow)
	if err != nil {
		return nil, err
	}
	g := &gateway{rules: newPermits(rules), tally: newTally(), patience: stallPatience, listeners: map[netip.AddrPort]listener{}}
	if s.Audited {
		g.tally.audit = func(event report.Event) { parent.Tell(wire.Findings{Event: &event}) }
	}
	go g.tally.keepTelling(parent.Tell)
	g.services.inside = s.OwnPorts
	g.outside = newOutside(g.rules, s.Proxy, s.NoProxy)
	if i := s.Interception; i != nil {
		if g.web, err = rule.ParseWeb(i.Secrets, i.Requests, i.Refs); err != nil {
			return nil, err
		}
		if g.interceptor, err = intercept(i, Way{g}); err != nil {
			return nil, err
		}
		g.noSSH = i.Agent != "" && len(i.Refs) > 0
	}
	if g.inside, err = inside.Open(s.Inside); err != nil {
		return nil, err
	}
	// A connection takes two descriptors, and while it is being made perhaps a third.
	files := unix.Rlimit{Cur: 1024}
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &files)
	share := max(int(min(files.Cur, 1<<20))-64-len(rules.Addresses())-len(s.Published), 4) / 4
	if g.links.most = min(maxConnections, share); s.Open {
		g.links.most = min(maxOpenConnections, share*3/2)
	}
	g.names = newNames(g.rules, min(maxListeners, share), g.listen)

	// Nothing is served until all have come, or a request to the init would take one for its answer.
	sockets, err := g.inside.Sockets()
	if err != nil {
		return nil, fmt.Errorf("receiving the sandbox's sockets: %w", err)
	}
	for _, socket := range sockets {
		g.take(socket.Kind, socket.FD)
	}
	if err := actFor(s.User); err != nil {
		return nil, fmt.Errorf("acting for the workload's user: %w", err)
	}
	g.openWaysOut(sockets)
	if len(s.Published) > 0 {
		if fd, err := inside.SocketTable(); err == nil {
			g.outerSockets = &socketTable{fd: fd}
		}
	}
	for _, p := range s.Published {
		listener, err := relay.Pollable(p.Listener)
		if err != nil {
			return nil, err
		}
		go (&source{file: listener, step: accepting(func(conn *os.File) { g.publish(conn, p.Port) })}).run()
	}
	reserve.Soon(true, func() { reserve.Threads(threads) }) // it shares the user's limit on processes with the workload
	return g, nil
}

func (g *gateway) take(kind inside.Kind, fd int) {
	switch kind {
	case inside.Sockets:
		g.innerSockets = &socketTable{fd: fd}
	case inside.Queries:
		g.watch(fd, g.answerDatagram)
	case inside.Resolver:
		g.watch(fd, accepting(g.answerStream))
	case inside.Agent:
		g.watch(fd, accepting(func(conn *os.File) { g.intercept(conn, nil) }))
	case inside.Resets4, inside.Resets6:
		g.watch(fd, func(fd int) bool { return g.noteReset(fd, kind == inside.Resets4) })
	case inside.Listener:
		name, _ := unix.Getsockname(fd) // cannot fail on a bound socket
		at := addrPort(name)
		g.serve(fd, addressHost(g.rules.now(), at), at)
	default:
	}
}

func (g *gateway) serve(fd int, host string, at netip.AddrPort) {
	to := &destination{host: host, port: int(at.Port())}
	handle := g.forward
	if g.web.Reads(host, to.port) || (host == rule.Localhost && g.readsLoopback(to.port)) {
		handle = g.intercept
	}
	s := g.watch(fd, accepting(func(conn *os.File) { handle(conn, to) }))
	g.mu.Lock()
	defer g.mu.Unlock()
	g.listeners[at] = listener{s, to}
}

func (g *gateway) watch(fd int, step func(fd int) bool) *source {
	s := &source{file: os.NewFile(uintptr(fd), "socket"), step: step}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.sources = append(g.sources, s)
	go s.run()
	return s
}

// Findings first takes in what the kernel still holds of the workload's doings.
func (g *gateway) Findings(question wire.Brief) wire.Findings {
	g.mu.Lock()
	sources := g.sources
	g.mu.Unlock()
	for _, s := range sources {
		s.catchUp()
	}
	pending := question.Finish && g.deliver(g.tally.began(question.Command), question.Cut)
	findings := g.tally.findings(question, pending)
	if question.Permit != nil {
		findings.Permitted = g.permit(question.Permit)
	}
	return findings
}

// A source is a socket on which things arrive one by one.
type source struct {
	file *os.File
	mu   sync.Mutex // held from taking a thing to having noted it
	// step deals with one thing without waiting, and reports whether there may be more.
	step func(fd int) bool
}

func (s *source) next(fd int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.step(fd)
}

func (s *source) run() {
	raw, _ := s.file.SyscallConn() // which fails only for nil
	_ = raw.Read(func(fd uintptr) bool {
		for s.next(int(fd)) {
			continue
		}
		return false
	})
}

// catchUp is bounded, since a workload that still runs can keep a source busy.
func (s *source) catchUp() {
	_ = descriptor.Control(s.file, func(fd int) error {
		for i := 0; i < maxConnections && s.next(fd); i++ {
			continue
		}
		return nil
	})
}

// accepting returns the step of a listener.
func accepting(handle func(*os.File)) func(int) bool {
	return func(listener int) bool {
		switch fd, _, err := unix.Accept4(listener, unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC); err { //nolint:errorlint // it is a bare number
		case nil:
			handle(os.NewFile(uintptr(fd), "connection"))
		case unix.EMFILE, unix.ENFILE, unix.ENOMEM, unix.ENOBUFS:
			time.Sleep(shortagePause)
		case unix.EAGAIN, unix.EINVAL:
			return false
		}
		return true
	}
}

func addrPort(address unix.Sockaddr) netip.AddrPort {
	switch a := address.(type) {
	case *unix.SockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4(a.Addr), uint16(a.Port))
	case *unix.SockaddrInet6:
		return netip.AddrPortFrom(netip.AddrFrom16(a.Addr), uint16(a.Port))
	}
	return netip.AddrPort{}
}
