package ready

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/contain/contain/internal/test/testbed"
)

// listening reports ports, and gives up the wait when it is asked a second time.
func listening(t *testing.T, ports ...int) (context.Context, Ports) {
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	t.Cleanup(cancel)
	asked := 0
	return ctx, func(context.Context) ([]int, error) {
		if asked++; asked > 1 {
			cancel()
		}
		return ports, nil
	}
}

func TestPort(t *testing.T) {
	ctx, ports := listening(t, 5174, 9229)
	if err := Port(9229, ports)(ctx); err != nil {
		t.Error(err)
	}
	testbed.WantError(t, Port(5173, ports)(ctx), "listens on port 5173, only on 5174, 9229")
}

func TestHTTPWaitsForAGoodStatus(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "u" || password != "p w" || r.RequestURI != "/a%20b?c=d%20e" {
			t.Errorf("request for %q as %q, %q", r.RequestURI, user, password)
		}
		w.WriteHeader(http.StatusEarlyHints)
		if requests.Add(1) < 3 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer server.Close()
	probe, err := HTTP("http://u:p%20w@"+server.Listener.Addr().String()+"/a b?c=d e", nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	ctx, _ := listening(t)
	if err := probe(ctx); err != nil || requests.Load() != 3 {
		t.Errorf("%v after %d requests", err, requests.Load())
	}
}

func TestHTTPSaysWhatWasMissing(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	port := server.Listener.Addr().(*net.TCPAddr).Port
	for owned, want := range map[int]string{port: "status 404", port - 1: "another server has the port"} {
		ctx, ports := listening(t, owned)
		probe, _ := HTTP(server.URL+"/?token=secret", ports, nil)
		err := probe(ctx)
		testbed.WantError(t, err, want)
		if err != nil && strings.Contains(err.Error(), "secret") {
			t.Errorf("the query is in %q", err)
		}
	}
}

func TestBadURLs(t *testing.T) {
	for _, address := range []string{"", "localhost:3000", "/health", "ftp://localhost", "http://", "http://localhost:0", "http://localhost:70000", "http://localhost/\r\nX: y"} {
		_, err := HTTP(address, nil, nil)
		testbed.WantError(t, err, "readiness URL")
	}
	if _, err := HTTP("https://localhost", nil, nil); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("https: %v", err)
	}
}

func FuzzReadStatus(f *testing.F) {
	for _, seed := range []string{"HTTP/1.0 200 OK\r\n", "HTTP/1.1 100 Continue\r\nA: b\r\n\r\nHTTP/1.1 503\r\n", "SSH-2.0\r\n", "HTTP/1.1 -1", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, response string) {
		status, err := readStatus(strings.NewReader(response))
		if err == nil && (status < 200 || status > 999 || !strings.Contains(strings.ToUpper(response), "HTTP/")) {
			t.Errorf("%q gave %d", response, status)
		}
	})
}

func TestLines(t *testing.T) {
	for _, test := range []struct {
		pattern string
		writes  []string
		want    bool
	}{
		{`^ready$`, []string{"not yet\nrea", "dy\r\nmore\n"}, true},
		{`^ready$`, []string{"already\n"}, false},
		{`a\s+b`, []string{"a\nb\n"}, false},
		{`> $`, []string{"db> "}, true},
		{`Local: +http`, []string{"\x1b[1mLocal\x1b[22m:   \x1b[36mhttp://localhost\n"}, true},
		{`xready`, []string{strings.Repeat("x", 1<<20), "ready"}, true},
	} {
		lines := NewLines(regexp.MustCompile(test.pattern))
		stream := lines.Stream()
		for _, text := range test.writes {
			io.WriteString(stream, text)
		}
		over, cancel := context.WithCancel(t.Context())
		cancel()
		if err := lines.Probe(over); (err == nil) != test.want {
			t.Errorf("%s on %.40q: %v", test.pattern, test.writes, err)
		}
	}
}
