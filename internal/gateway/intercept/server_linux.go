package intercept

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/contain/contain/internal/gateway/inspect"
	"github.com/contain/contain/internal/gateway/rule"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

const (
	// greetingPatience is how long a TLS handshake with a server may take.
	greetingPatience = 30 * time.Second
	idlePatience     = 90 * time.Second
	// maxStreams is how many requests one connection may have open.
	maxStreams = 100
)

// A way is what the gateway lends; see its type Way.
type way interface {
	Dial(host string, port int) (net.Conn, error)
	Fail(host string, port int, err error)
	Record(report.Event)
	Refuse(request, remedy string)
}

type server struct {
	way     way
	rules   rule.Web
	secrets []wire.Secret
	needles []needle // for every secret
	agent   string

	issuer    issuer
	transport func() *http.Transport
	arrivals  arrivals
	silent    *log.Logger
}

func newServer(settings *wire.Interception, way way) (_ *server, err error) {
	s := &server{way: way, secrets: settings.Values, agent: settings.Agent, arrivals: make(arrivals), silent: log.New(io.Discard, "", 0)}
	if s.rules, err = rule.ParseWeb(settings.Secrets, settings.Requests, settings.Refs); err != nil || settings.Key == "" {
		return s, err
	}
	if s.issuer.authority, err = tls.X509KeyPair([]byte(settings.Certificate), []byte(settings.Key)); err != nil {
		return nil, err
	}
	s.issuer.issued = map[string]*tls.Certificate{}
	for _, secret := range s.secrets {
		s.needles = append(s.needles, needlesFor(string(secret.Value), secret.Placeholder)...)
	}
	s.transport = sync.OnceValue(func() *http.Transport { return s.newTransport(settings.Roots) })
	web := &http.Server{ //nolint:gosec // a slow client holds only one of its own sandbox's connections
		Handler: s, ErrorLog: s.silent, MaxHeaderBytes: inspect.MaxHead, DisableGeneralOptionsHandler: true,
		HTTP2: &http.HTTP2Config{MaxConcurrentStreams: maxStreams},
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			if secure, ok := conn.(*tls.Conn); ok {
				conn = secure.NetConn()
			}
			return context.WithValue(ctx, clientKey{}, conn)
		},
	}
	go func() { _ = web.Serve(s.arrivals) }() // which never fails
	return s, nil
}

func (s *server) newTransport(roots string) *http.Transport {
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM([]byte(roots))
	return &http.Transport{
		DialContext: func(_ context.Context, _, address string) (net.Conn, error) {
			host, port, _ := net.SplitHostPort(address) // which rule.Join made
			number, _ := strconv.Atoi(port)
			return s.way.Dial(host, number)
		},
		TLSClientConfig: &tls.Config{RootCAs: pool}, TLSHandshakeTimeout: greetingPatience, ForceAttemptHTTP2: true,
		DisableCompression: true, MaxIdleConns: 256, MaxIdleConnsPerHost: 64, IdleConnTimeout: idlePatience,
		ExpectContinueTimeout: time.Second, MaxResponseHeaderBytes: 1 << 20,
		HTTP2: &http.HTTP2Config{MaxReadFrameSize: 1 << 20},
	}
}

// A client is a connection of the workload's, with the host that it dialled.
type client struct {
	net.Conn
	in   *bufio.Reader
	host string
	port int
}

type clientKey struct{}

func (c *client) Read(p []byte) (int, error) { return c.in.Read(p) }

// calls reports whether a name that the client has sent is that of the host which it dialled.
func (c *client) calls(name string) (host string, same bool) {
	host, ok := rule.Claimed(name)
	return host, ok && (host == c.host || (rule.IsLoopback(host) && rule.IsLoopback(c.host)))
}

// ServeWeb takes over a connection, which may or may not begin with TLS.
func (s *server) ServeWeb(conn net.Conn, host string, port int) {
	const handshake = 22
	c := &client{conn, bufio.NewReaderSize(conn, 16), host, port}
	switch first, err := c.in.Peek(1); {
	case err != nil:
		conn.Close()
	case first[0] != handshake:
		s.arrivals <- c
	default:
		s.arrivals <- tls.Server(c, &tls.Config{
			NextProtos: []string{"h2", "http/1.1"}, SessionTicketsDisabled: true,
			GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) { return s.certificate(c, hello.ServerName) },
		})
	}
}

func (s *server) certificate(c *client, name string) (*tls.Certificate, error) {
	if _, same := c.calls(name); name != "" && !same {
		err := errors.New("the TLS server name is not the host that was dialled")
		s.way.Record(report.Event{Kind: report.EventRequestRefused, Host: rule.Join(c.host, c.port), Detail: err.Error()})
		s.way.Fail(c.host, c.port, err)
		return nil, err
	}
	return s.issuer.certificate(c.host)
}

// arrivals is a listener for connections that the gateway has accepted.
type arrivals chan net.Conn

func (a arrivals) Accept() (net.Conn, error) { return <-a, nil }
func (arrivals) Close() error                { return nil }
func (arrivals) Addr() net.Addr              { return &net.TCPAddr{} }
