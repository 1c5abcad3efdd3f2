package readytls

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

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
	_, _, err = handshake(t.Context(), conn, "example.com", false, true)
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); !ok {
		t.Errorf("the handshake gave %v", err)
	}
}

func TestTheLibraryDoesNotLinkTLS(t *testing.T) {
	if _, err := exec.LookPath("go"); err != nil {
		t.Skip("it reads the source with the go command, which a VM or Wine lacks")
	}
	out, err := exec.Command("go", "list", "-deps", "..").Output()
	if err != nil || !strings.Contains(string(out), "/internal/host/ready\n") || strings.Contains(string(out), "\ncrypto/tls\n") {
		t.Errorf("%v; its imports are:\n%s", err, out)
	}
}

func FuzzHTTP2(f *testing.F) {
	f.Add(frame{headersFrame, endHeaders, 1, []byte{0x88}}.encode())
	f.Add(frame{headersFrame, endHeaders | padded | prioritised, 1, []byte{9, 0, 0, 0, 0, 0, 0x88}}.encode())
	f.Add([]byte("HTTP/1.1 200 OK\r\n\r\n"))
	f.Fuzz(func(t *testing.T, response []byte) {
		status, err := http2(struct {
			io.Reader
			io.Writer
		}{bytes.NewReader(response), io.Discard}, ready.Request{})
		if err == nil && status < 200 {
			t.Errorf("%q gave %d", response, status)
		}
	})
}
