package ready

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/contain/contain/internal/test/testbed"
)

// load waits for address, and overlaps its requests almost at once.
func load(t *testing.T, address string) {
	t.Helper()
	target, err := parseURL(address)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience())
	defer cancel()
	if err := (&page{target: target, exchange: plainHTTP, patience: 10 * time.Millisecond}).await(ctx); err != nil {
		t.Error(err)
	}
}

func TestWhatABrowserLoads(t *testing.T) {
	only := func(header, want string) func(int32, *http.Request) bool {
		return func(_ int32, r *http.Request) bool { return strings.HasPrefix(r.Header.Get(header), want) }
	}
	many := make(chan struct{})
	for name, serves := range map[string]func(n int32, r *http.Request) bool{
		"only HTML":       only("Accept", "text/html"),
		"no HTML":         only("Accept", "*/*"),
		"only browsers":   only("User-Agent", "Mozilla/"),
		"only compressed": only("Accept-Encoding", "gzip"),
		"a strict parser": func(_ int32, r *http.Request) bool { return r.RequestURI == "/?q=%C3%A9%22" },
		"early requests are lost": func(n int32, r *http.Request) bool {
			if n <= maxOverlap+1 {
				<-r.Context().Done()
			}
			return true
		},
		"the first request is slow, and no other is answered": func(n int32, r *http.Request) bool {
			var done <-chan struct{}
			switch n {
			case 1:
				done = many
			case maxOverlap + 2:
				close(many)
			}
			select {
			case <-done:
			case <-r.Context().Done():
			}
			return true
		},
	} {
		t.Run(name, func(t *testing.T) {
			var requests atomic.Int32
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if !serves(requests.Add(1), r) {
					w.WriteHeader(http.StatusNotFound)
				}
			}))
			defer server.Close()
			load(t, server.URL+`/?q=é"#part`)
		})
	}
}

func TestLocalhostIsLoopback(t *testing.T) {
	for _, loopback := range []string{"127.0.0.1:0", "[::1]:0"} {
		listener, err := net.Listen("tcp", loopback)
		if err != nil {
			t.Logf("not tried: %v", err)
			continue
		}
		defer listener.Close()
		go http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { io.WriteString(w, r.Host) }))
		_, port, _ := net.SplitHostPort(listener.Addr().String())
		for _, name := range []string{"localhost", "app.localhost", "a.b.LocalHost."} {
			load(t, "http://"+name+":"+port)
		}
	}
}

// No URL can add a line to the request, or a word to its first line.
func FuzzRequest(f *testing.F) {
	for _, seed := range []string{"http://localhost:3000/health?a=b c", "http://u:p%0a@[::1]/%0d%0aX:", "http://a%0d%0ab/"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, address string) {
		target, err := parseURL(address)
		if err != nil {
			return
		}
		r := newRequest(target, true)
		text, want := r.text(), len(r.Headers)+4
		first, _, _ := strings.Cut(text, "\r\n")
		if strings.Count(text, "\n") != want || strings.Count(text, "\r") != want || strings.Count(first, " ") != 2 {
			t.Errorf("%q is asked for with %q", address, text)
		}
	})
}
