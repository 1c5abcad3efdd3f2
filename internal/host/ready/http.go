package ready

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"
)

const (
	// overlapAfter is how long a request goes unanswered before another is made beside it.
	overlapAfter = 5 * time.Second
	// maxOverlap bounds the open requests. The newest makes way for the next.
	maxOverlap = 8
)

// HTTP waits until a GET of address gives a status from 200 to 399. If ports is
// not nil, a server on this machine counts only if it belongs to the workload.
func HTTP(address string, ports Ports, network Network) (Probe, error) {
	target, err := parseURL(address)
	if err != nil {
		return nil, err
	}
	p := &page{target: target, exchange: plainHTTP, ports: ports, network: network, patience: overlapAfter}
	if target.Scheme == "https" {
		if p.exchange, err = TLS(); err != nil {
			return nil, err
		}
	}
	return p.await, nil
}

func parseURL(address string) (*url.URL, error) {
	target, err := url.Parse(address)
	if err != nil || (target.Scheme != "http" && target.Scheme != "https") || target.Hostname() == "" {
		return nil, errors.New("the readiness URL must look like http://localhost:3000/health")
	}
	if port, err := strconv.ParseUint(portOf(target), 10, 16); err != nil || port == 0 {
		return nil, fmt.Errorf("the readiness URL has port %s, which is not from 1 to 65535", target.Port())
	}
	return target, nil
}

func portOf(target *url.URL) string {
	if target.Scheme == "https" {
		return cmp.Or(target.Port(), "443")
	}
	return cmp.Or(target.Port(), "80")
}

// A page is a URL that is asked for until it loads.
type page struct {
	target   *url.URL
	exchange Exchange
	ports    Ports
	network  Network // or nil
	patience time.Duration
}

// await never gives up on a slow request, since a dev server may compile on its
// first. Nor does it rely on one, since a server that is starting may lose it.
func (p *page) await(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var (
		outcomes   = make(chan error)
		open       int
		dropNewest = func() {}
		asBrowser  = true
		missing    = errors.New("no answer")
	)
	err := poll(func(ctx context.Context) error {
		if open >= maxOverlap {
			dropNewest()
		}
		attempt, drop := context.WithCancel(ctx)
		open, dropNewest = open+1, drop
		go func(asBrowser bool) {
			defer drop()
			err := p.get(attempt, asBrowser)
			if err != nil && attempt.Err() != nil {
				err = context.Canceled
			}
			select {
			case outcomes <- err:
			case <-ctx.Done():
			}
		}(asBrowser)
		for overdue := time.After(p.patience); ; {
			select {
			case err := <-outcomes:
				if open--; errors.Is(err, context.Canceled) {
					continue
				}
				// A site may show its page only to a browser, and an API may refuse one.
				missing, asBrowser = err, !asBrowser || errors.As(err, new(dialError))
			case <-overdue:
				missing = errors.New("no answer")
			case <-ctx.Done():
			}
			return missing
		}
	})(ctx)
	if err != nil {
		return fmt.Errorf("GET %s://%s%s: %w", p.target.Scheme, p.target.Host, p.target.EscapedPath(), err)
	}
	return nil
}

// A dialError says that no server was reached.
type dialError struct{ error }

// get makes one request. A name under localhost is loopback of either family, and
// is not looked up, as in a browser.
func (p *page) get(ctx context.Context, asBrowser bool) (err error) {
	hosts := []string{p.target.Hostname()}
	if strings.HasSuffix("."+strings.TrimSuffix(strings.ToLower(hosts[0]), "."), ".localhost") {
		hosts = []string{"127.0.0.1", "::1"}
	}
	for _, host := range hosts {
		conn, failed := p.dial(ctx, host)
		if failed == nil {
			return brief(p.ask(ctx, conn, asBrowser))
		}
		err = cmp.Or(err, brief(failed))
	}
	return dialError{err}
}

func (p *page) dial(ctx context.Context, host string) (net.Conn, error) {
	if p.network != nil {
		port, _ := strconv.Atoi(portOf(p.target)) // parseURL has checked it
		return p.network.Dial(ctx, p.network.Inside(port))
	}
	return new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(host, portOf(p.target)))
}

// ask closes conn.
func (p *page) ask(ctx context.Context, conn net.Conn, asBrowser bool) (err error) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()

	near, _ := conn.LocalAddr().(*net.TCPAddr)
	far, _ := conn.RemoteAddr().(*net.TCPAddr)
	local := far.IP.IsLoopback() || far.IP.Equal(near.IP)
	if p.ports != nil && local {
		if err := p.ports.include(ctx, far.Port); err != nil {
			return fmt.Errorf("another server has the port: %w", err)
		}
	}
	r := newRequest(p.target, asBrowser)
	r.Local = local
	status, err := p.exchange(ctx, conn, r)
	if err != nil {
		return err
	}
	if status >= 400 {
		return fmt.Errorf("status %d", status)
	}
	return nil
}

// brief drops the addresses from a network error, which the caller has named.
func brief(err error) error {
	if opErr, ok := errors.AsType[*net.OpError](err); ok {
		return opErr.Err
	}
	return err
}
