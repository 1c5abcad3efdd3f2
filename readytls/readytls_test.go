package readytls

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/contain/contain/internal/host/ready"
	"github.com/contain/contain/internal/test/testbed"
)

// serve has a certificate that nobody trusts, for another name.
func serve(t *testing.T, http2 bool, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewUnstartedServer(handler)
	server.EnableHTTP2, server.Config.ErrorLog = http2, log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return server
}

func TestADevelopmentServerBecomesReady(t *testing.T) {
	for name, major := range map[string]int{"HTTP/1.1": 1, "HTTP/2 alone": 2} {
		t.Run(name, func(t *testing.T) {
			var requests atomic.Int32
			server := serve(t, major == 2, func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Link", strings.Repeat("x", 70<<10)) // several frames
				w.WriteHeader(http.StatusEarlyHints)
				if r.ProtoMajor != major || r.TLS.ServerName != "app.localhost" || r.RequestURI != "/a?b" || requests.Add(1) < 3 {
					w.WriteHeader(http.StatusServiceUnavailable)
				}
			})
			probe, err := ready.HTTP(strings.Replace(server.URL, "127.0.0.1", "app.localhost", 1)+"/a?b", nil, nil)
			if err != nil {
				t.Fatal(err)
			}
			ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience())
			defer cancel()
			if err := probe(ctx); err != nil || requests.Load() != 3 {
				t.Errorf("%v after %d requests", err, requests.Load())
			}
		})
	}
}

func TestAnotherMachineMustBeTrusted(t *testing.T) {
	conn, err := net.Dial("tcp", serve(t, false, nil).Listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_, err = get(t.Context(), conn, ready.Request{Host: "example.com", Path: "/", Browser: true})
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); !ok {
		t.Errorf("the handshake gave %v", err)
	}
}

const portVariable = "READYTLS_TEST_PORT"

// TestMain also plays a server that speaks only HTTP/2, and is ready at its second such request.
func TestMain(m *testing.M) {
	port := os.Getenv(portVariable)
	if port == "" {
		testbed.Main(m)
		return
	}
	var requests atomic.Int32
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); r.ProtoMajor != 2 || password != "secret" || requests.Add(1) < 2 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	listener, err := net.Listen("tcp", "127.0.0.1:"+port)
	if err != nil {
		log.Fatal(err)
	}
	server.Listener, server.EnableHTTP2 = listener, true
	server.StartTLS()
	time.Sleep(2 * time.Minute)
}

func TestTheCommandAsksTheSecondProgram(t *testing.T) {
	self, err := os.Executable()
	testbed.Check(t, err)
	start := func(program, user, timeout string) (string, error) {
		free, err := net.Listen("tcp", "127.0.0.1:0")
		testbed.Check(t, err)
		free.Close()
		_, port, _ := net.SplitHostPort(free.Addr().String())
		defer exec.Command(program, "stop", "--kill", "web").Run()
		out, err := exec.CommandContext(testbed.Context(t), program, "start", "--name", "web", "--env", portVariable+"="+port,
			"--ready-http", "https://"+user+"localhost:"+port, "--ready-timeout", timeout, "--", self).CombinedOutput()
		return string(out), err
	}
	contain := testbed.Contain(t)
	testbed.Binary(t, "cmd/contain-mcp")
	if out, err := start(contain, "me:secret@", "0"); err != nil {
		t.Errorf("with the password: %v: %s", err, out)
	}
	if out, err := start(contain, "", testbed.Margin.String()); err == nil || !strings.Contains(out, "status 503") {
		t.Errorf("without it: %v: %s", err, out)
	}
	alone := filepath.Join(t.TempDir(), filepath.Base(contain))
	testbed.WriteProgram(t, alone, []byte(testbed.Read(t, contain)))
	if out, err := start(alone, "", "0"); err == nil || !strings.Contains(out, "go install ./cmd/...") {
		t.Errorf("with no second program: %v: %s", err, out)
	}
}
