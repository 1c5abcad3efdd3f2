package intercept

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/contain/contain/internal/gateway/rule"
	"github.com/contain/contain/report"
)

// An exchange is one request, and its response.
type exchange struct {
	*server
	in   *http.Request
	host string
	port int
	path string // as it is sent on

	push    *push    // nil unless it is one that was judged
	used    []string // the secrets that it carries
	needles []needle // what its response must not hold
}

// ServeHTTP judges a request, and only then puts secrets into it.
func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c, _ := r.Context().Value(clientKey{}).(*client)
	x := &exchange{server: s, in: r, host: c.host, port: c.port, path: r.URL.EscapedPath(), needles: s.needles}
	err := x.checkHost(c)
	if err == nil {
		err = x.judge()
	}
	if err == nil {
		err = x.substitute()
	}
	if err != nil {
		x.refuse(w, err)
		return
	}
	x.record(report.Event{Kind: report.EventRequestAllowed})
	x.forward(w)
}

func (x *exchange) checkHost(c *client) error {
	_, port, _ := net.SplitHostPort(x.in.Host) // which may have none
	host, same := c.calls(x.in.Host)
	if !same || (port != "" && port != strconv.Itoa(c.port)) || !x.rules.Reads(host, c.port) {
		return errors.New("its Host is not the host that was dialled")
	}
	x.host = host
	return nil
}

var errUnlisted = errors.New("no rule allows it")

func (x *exchange) judge() error {
	r := x.in
	switch upgrade := r.Header.Get("Upgrade"); {
	case strings.EqualFold(r.Method, http.MethodConnect) || slices.Contains([]string{"TRACE", "TRACK"}, strings.ToUpper(r.Method)):
		return errors.New("that method is never passed on")
	case r.URL.Opaque != "":
		return errors.New("its target is malformed")
	case !strings.EqualFold(upgrade, "websocket"): // after any other, nothing could be read
		r.Header.Del("Upgrade")
	}
	if !x.rules.Narrows(x.host) {
		return nil
	}
	for name := range r.Header {
		if name = strings.ToLower(strings.ReplaceAll(name, "_", "-")); slices.Contains(overrides(), name) {
			return fmt.Errorf("its header %s could make it another request", name)
		}
	}
	if r.URL.Query().Has("_method") {
		return errors.New("its parameter _method could make it another request")
	}
	path, err := rule.Segments(x.path)
	if err != nil {
		return err
	}
	if !x.rules.Allows(r.Method, x.host, x.port, path, isGit(r)) {
		return errUnlisted
	}
	if len(x.rules.Refs) > 0 && mayPush(r) {
		return x.judgePush()
	}
	return nil
}

// overrides lists the headers that some servers obey in place of the method or the path.
func overrides() []string {
	return []string{"x-http-method-override", "x-http-method", "x-method-override", "x-original-url", "x-rewrite-url"}
}

// basic returns the user and password in the value of a header, if it has them.
func basic(value string) (credentials, token string, ok bool) {
	scheme, token, _ := strings.Cut(value, " ")
	if !strings.EqualFold(scheme, "Basic") {
		return "", "", false
	}
	token = strings.TrimSpace(token)
	decoded, err := base64.StdEncoding.DecodeString(token)
	return string(decoded), token, err == nil
}

// Screen returns why a URL or a header must not go to a host that has no secret, or nil.
func (s *server) Screen(value string) error {
	credentials, _, _ := basic(value)
	for _, secret := range s.secrets {
		if strings.Contains(value, secret.Placeholder) || strings.Contains(credentials, secret.Placeholder) {
			return misplaced(secret.Name)
		}
	}
	return nil
}

func misplaced(name string) error { return fmt.Errorf("the secret %s is not for this host", name) }

// substitute puts secrets into the headers. In a path or a body, the workload could have one stored, and read it back.
func (x *exchange) substitute() (err error) {
	for _, secret := range x.secrets {
		if strings.Contains(x.in.RequestURI, secret.Placeholder) && !x.rules.Sends(secret.Name, x.host, x.port) {
			return misplaced(secret.Name)
		}
	}
	for _, values := range x.in.Header {
		for i, value := range values {
			credentials, token, isBasic := basic(value)
			if values[i], err = x.reveal(value); err != nil {
				return err
			} else if !isBasic || values[i] != value {
				continue
			}
			if revealed, err := x.reveal(credentials); err != nil {
				return err
			} else if revealed != credentials {
				encoded := base64.StdEncoding.EncodeToString([]byte(revealed))
				values[i] = "Basic " + encoded
				x.needles = append([]needle{newNeedle(encoded, token)}, x.needles...)
			}
		}
	}
	return nil
}

// reveal replaces each placeholder in text.
func (x *exchange) reveal(text string) (string, error) {
	for _, secret := range x.secrets {
		switch {
		case !strings.Contains(text, secret.Placeholder):
			continue
		case !x.rules.Sends(secret.Name, x.host, x.port):
			return "", misplaced(secret.Name)
		case x.in.TLS == nil:
			return "", fmt.Errorf("the secret %s is sent only over HTTPS", secret.Name)
		case !slices.Contains(x.used, secret.Name):
			x.used = append(x.used, secret.Name)
		}
		text = strings.ReplaceAll(text, secret.Placeholder, string(secret.Value))
	}
	return text, nil
}

// record adds an event about this request to the audit trail.
func (x *exchange) record(event report.Event) {
	const longestMethod, longestPath, mostRefs = 32, 1024, 32
	event.Host, event.Method, event.Path = rule.Join(x.host, x.port), x.in.Method[:min(len(x.in.Method), longestMethod)], x.path[:min(len(x.path), longestPath)]
	if x.push != nil && event.Kind != report.EventSecretUsed {
		event.Refs = x.push.refs[:min(len(x.push.refs), mostRefs)]
	}
	x.way.Record(event)
}

func (x *exchange) refuse(w http.ResponseWriter, why error) {
	x.record(report.Event{Kind: report.EventRequestRefused, Detail: why.Error()})
	host := rule.Join(x.host, x.port)
	if x.port == rule.HTTPSPort || x.port == rule.HTTPPort {
		host = strings.TrimSuffix(host, ":"+strconv.Itoa(x.port))
	}
	request, text, remedy := x.in.Method+" "+host+x.path, "contain: the sandbox refused this request: "+why.Error(), ""
	if x.push != nil {
		if ref, ok := errors.AsType[refusedRef](why); ok && rule.CheckRef(string(ref)) == nil && isPlain(string(ref)) {
			remedy = "--allow-push '" + string(ref) + "'"
		}
		x.way.Refuse(request, remedy)
		x.refusePush(w, why, remedy)
		return
	}
	if _, err := rule.ParseRequest(request); errors.Is(why, errUnlisted) && err == nil && isPlain(x.in.Method+x.path) {
		remedy = "--allow-http '" + request + "'"
		text += "; to allow it: " + remedy
	}
	x.way.Refuse(request, remedy)
	http.Error(w, text, http.StatusForbidden)
}

// isPlain reports whether text can be offered in quotes as a rule that stands for itself alone.
func isPlain(text string) bool {
	const longest = 200
	return len(text) <= longest && !strings.ContainsAny(text, "'*") && !strings.Contains(strings.ToLower(text), "%2a")
}

func (x *exchange) forward(w http.ResponseWriter) {
	// Or the server would consume the rest of the body when the response begins. HTTP/2 needs no telling.
	_ = http.NewResponseController(w).EnableFullDuplex()
	defer x.in.Body.Close()
	ctx, done := x.context()
	defer done()
	proxy := httputil.ReverseProxy{
		Rewrite: x.rewrite, Transport: x.transport(), ModifyResponse: x.scrubResponse,
		FlushInterval: -1, BufferPool: &buffers, ErrorLog: x.silent,
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			err = errors.New(x.scrubText(err.Error())) // which may quote the server
			if x.in.Context().Err() == nil {
				x.way.Fail(x.host, x.port, err)
			}
			http.Error(w, "contain: the request to "+x.host+" failed: "+err.Error(), http.StatusBadGateway)
		},
	}
	proxy.ServeHTTP(scrubbedWriter{w, x}, x.in.WithContext(ctx))
	x.scrubHeader(w.Header()) // which now has the trailers
}

// context returns that of the request to the server. It ends when the client leaves,
// but a request that changes something is first sent whole, as it would have been directly.
func (x *exchange) context() (_ context.Context, done func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(x.in.Context()))
	written := make(chan struct{})
	stop := context.AfterFunc(x.in.Context(), func() {
		defer cancel()
		if x.in.Method == http.MethodGet || x.in.Method == http.MethodHead {
			return
		}
		select {
		case <-written:
			time.Sleep(flushPatience) // the last bytes are still in the transport's buffer
		case <-ctx.Done():
		case <-time.After(idlePatience):
		}
	})
	wrote := sync.OnceFunc(func() { close(written) })
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		WroteRequest: func(httptrace.WroteRequestInfo) { wrote() },
		GotConn: func(httptrace.GotConnInfo) { // which has been verified
			for _, name := range x.used {
				x.record(report.Event{Kind: report.EventSecretUsed, Name: name})
			}
		},
	}), func() { stop(); cancel() }
}

func (x *exchange) rewrite(r *httputil.ProxyRequest) {
	out := r.Out
	out.URL = &url.URL{Scheme: "https", Host: rule.Join(x.host, x.port), Path: r.In.URL.Path, RawPath: r.In.URL.RawPath, RawQuery: r.In.URL.RawQuery}
	if r.In.TLS == nil {
		out.URL.Scheme = "http"
	}
	if len(x.needles) == 0 {
		return
	}
	// The response must be readable. A part of a compressed one is not.
	accepted := strings.ToLower(strings.Join(out.Header.Values("Accept-Encoding"), ","))
	out.Header.Set("Accept-Encoding", "identity")
	if strings.Contains(accepted, "gzip") && out.Header.Get("Range") == "" {
		out.Header.Set("Accept-Encoding", "gzip")
	}
	out.Header.Del("Sec-WebSocket-Extensions")
}

const (
	bufferSize = 64 << 10
	// flushPatience is how long a request whose sender has left goes on after it has been written.
	flushPatience = 100 * time.Millisecond
)

var buffers bufferPool

type bufferPool struct{ pool sync.Pool }

func (p *bufferPool) Get() []byte {
	if buffer, ok := p.pool.Get().(*[bufferSize]byte); ok {
		return buffer[:]
	}
	return make([]byte, bufferSize)
}

func (p *bufferPool) Put(buffer []byte) { p.pool.Put((*[bufferSize]byte)(buffer)) }
