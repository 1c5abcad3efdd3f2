// Package readytls lets [github.com/contain/contain.Readiness] wait for an
// https URL. Import it for that effect:
//
//	import _ "github.com/contain/contain/readytls"
//
// It is a package of its own because net/http and crypto/tls add megabytes to a program, and some
// time to each start of it and of its supervisors.
//
// A server on this machine may have any certificate, as development servers do.
// Any other must have one that the system trusts.
package readytls

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	"github.com/contain/contain/internal/host/ready"
)

func init() {
	ready.TLS = func() (ready.Exchange, error) { return get, nil }
}

// get is the [ready.Exchange] for https. It follows no redirect, and uses no proxy.
func get(ctx context.Context, conn net.Conn, r ready.Request) (int, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	target, err := url.ParseRequestURI(r.Path)
	if err != nil {
		return 0, errors.New("the URL's path is malformed") // err would quote the query, which may be a secret
	}
	target.Scheme, target.Host = "https", r.Host
	request := &http.Request{Method: http.MethodGet, URL: target, Header: http.Header{}}
	for _, header := range r.Headers {
		request.Header.Set(header[0], header[1])
	}
	var used atomic.Bool
	transport := &http.Transport{
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			if used.Swap(true) {
				return nil, errors.New("the server refused the request")
			}
			return conn, nil
		},
		TLSClientConfig:        configFor(r.Local),
		ForceAttemptHTTP2:      r.Browser,
		DisableKeepAlives:      true,
		DisableCompression:     true,
		MaxResponseHeaderBytes: ready.MaxHead,
	}
	response, err := transport.RoundTrip(request.WithContext(ctx))
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	defer time.AfterFunc(ready.Drain, cancel).Stop()
	_, _ = io.Copy(io.Discard, response.Body) // only the status counts
	return response.StatusCode, nil
}

func configFor(local bool) *tls.Config {
	config := &tls.Config{NextProtos: []string{"http/1.1"}}
	if local { // nothing leaves the machine, so there is nobody to keep out
		config.InsecureSkipVerify = true
		for _, suite := range slices.Concat(tls.CipherSuites(), tls.InsecureCipherSuites()) {
			config.CipherSuites = append(config.CipherSuites, suite.ID)
		}
	}
	return config
}
