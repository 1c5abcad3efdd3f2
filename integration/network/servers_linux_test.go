package network_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/contain/contain/internal/test/testbed"
)

const dnsAddress = "127.0.53.1"

// A journal is a list that servers add to.
type journal struct {
	mu      sync.Mutex
	entries []string
}

func (j *journal) add(entry string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.entries = append(j.entries, entry)
}

// with lists the entries that hold text.
func (j *journal) with(text string) []string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(j.entries), func(entry string) bool { return !strings.Contains(entry, text) })
}

var (
	zone    sync.Map // a name to its address
	queries journal
)

func serveDNS() error {
	conn, err := net.ListenPacket("udp", dnsAddress+":53")
	if err != nil {
		return err
	}
	go func() {
		for buffer := make([]byte, 1500); ; {
			n, from, _ := conn.ReadFrom(buffer)
			var m dnsmessage.Message
			if m.Unpack(buffer[:n]) != nil || len(m.Questions) != 1 {
				continue
			}
			q := m.Questions[0]
			name := strings.TrimSuffix(q.Name.String(), ".")
			queries.add(name)
			m.Response, m.RecursionAvailable, m.Additionals = true, true, nil
			if ip, known := zone.Load(name); !known {
				m.RCode = dnsmessage.RCodeNameError
			} else if q.Type == dnsmessage.TypeA {
				m.Answers = []dnsmessage.Resource{{
					Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class},
					Body:   &dnsmessage.AResource{A: netip.MustParseAddr(ip.(string)).As4()},
				}}
			}
			answer, _ := m.Pack()
			conn.WriteTo(answer, from)
		}
	}()
	return nil
}

var (
	certificate     tls.Certificate
	certificateFile = worldDir + "/certificate.pem"
)

func makeCertificate() error {
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "test"}, DNSNames: []string{"*.example.com", "localhost", "api.anthropic.com", "api.openai.com"}, IsCA: true, BasicConstraintsValid: true,
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	certificate = tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
	text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	return errors.Join(err, os.WriteFile(certificateFile, text, 0o644), os.Chmod(certificateFile, 0o644))
}

// A site is a host with a loopback address of its own.
type site struct {
	t        testing.TB
	name, ip string
	log      journal // each connection, and each request
}

var sites atomic.Int32

// unlistedSite returns one that nothing resolves yet.
func unlistedSite(t testing.TB) *site {
	n := sites.Add(1)
	return &site{t: t, name: fmt.Sprintf("site%04d.example.com", n), ip: fmt.Sprintf("127.1.%d.%d", n/200, 1+n%200)}
}

// newSite returns one that is in the machine's /etc/hosts.
func newSite(t testing.TB) *site {
	s := unlistedSite(t)
	s.alias(s.name)
	return s
}

func (s *site) alias(name string) {
	file, err := os.OpenFile(worldDir+"/hosts", os.O_WRONLY|os.O_APPEND, 0)
	testbed.Check(s.t, err)
	defer file.Close()
	fmt.Fprintln(file, s.ip, name)
}

type loggedListener struct {
	net.Listener
	log *journal
}

func (l loggedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err == nil {
		l.log.add("a connection")
	}
	return conn, err
}

func (s *site) listen(port int) net.Listener {
	listener, err := net.Listen("tcp", net.JoinHostPort(s.ip, strconv.Itoa(port)))
	testbed.Check(s.t, err)
	s.t.Cleanup(func() { listener.Close() })
	return loggedListener{listener, &s.log}
}

// tcp serves a port, and closes each connection when handle returns.
func (s *site) tcp(port int, handle func(*net.TCPConn)) *site {
	listener := s.listen(port)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				handle(conn.(*net.TCPConn))
			}()
		}
	}()
	return s
}

// web serves HTTP and HTTPS. With a nil handler, every page says "hello".
func (s *site) web(handler http.Handler) *site {
	server := &http.Server{
		ErrorLog:  log.New(io.Discard, "", 0),
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{certificate}, NextProtos: []string{"h2", "http/1.1"}},
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			s.log.add("a request for " + r.Host + r.URL.Path)
			if handler == nil {
				fmt.Fprintln(w, "hello")
			} else {
				handler.ServeHTTP(w, r)
			}
		}),
	}
	s.t.Cleanup(func() { server.Close() })
	go server.Serve(s.listen(80))
	go server.ServeTLS(s.listen(443), "", "")
	return s
}

// localService serves a free port of a loopback address, and returns that port.
func localService(t testing.TB, ip string, handle func(*net.TCPConn)) string {
	port := freePort()
	n, _ := strconv.Atoi(port)
	(&site{t: t, ip: ip}).tcp(n, handle)
	return port
}

var ports atomic.Int32

// freePort can simply count, since the namespace is the tests' alone.
func freePort() string { return strconv.Itoa(20000 + int(ports.Add(1))) }

func greet(conn *net.TCPConn) {
	fmt.Fprintln(conn, "hello")
	io.Copy(io.Discard, conn)
}
