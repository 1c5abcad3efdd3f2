package gateway

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/contain/contain/internal/gateway/rule"
)

// maxProxyAnswer is the most bytes of a proxy's answer to CONNECT.
const maxProxyAnswer = 16 << 10

// A proxy is the caller's HTTP proxy. The nil one serves nothing.
type proxy struct {
	url    *url.URL
	choose func(*url.URL) (*url.URL, error)
}

// CheckProxy reports why the gateway could not use a value of HTTPS_PROXY.
func CheckProxy(address string) error {
	_, err := newProxy(address, "")
	return err
}

// newProxy never repeats the address, which may hold a password.
func newProxy(address, exceptions string) (*proxy, error) {
	if address == "" {
		return nil, nil //nolint:nilnil // there is none
	}
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	u, err := url.Parse(address)
	switch {
	case err != nil || u.Hostname() == "":
		return nil, errors.New("HTTPS_PROXY must look like http://proxy.example.com:3128")
	case u.Scheme != "http":
		return nil, fmt.Errorf("HTTPS_PROXY names a proxy of the kind %.16q, and only an http:// one can carry a sandbox's connections: %w", u.Scheme, errors.ErrUnsupported)
	}
	return &proxy{u, (&httpproxy.Config{HTTPSProxy: address, NoProxy: exceptions}).ProxyFunc()}, nil
}

func (p *proxy) serves(to *destination) bool {
	if p == nil {
		return false
	}
	chosen, _ := p.choose(&url.URL{Scheme: "https", Host: rule.Join(to.host, to.port)}) // it fails only for "http"
	return chosen != nil
}

// dial leaves the look-up to the proxy: behind one, the machine's DNS often knows no outside name.
func (p *proxy) dial(ctx context.Context, to *destination) (socket, error) {
	dialer := net.Dialer{Resolver: &net.Resolver{PreferGo: true}}
	conn, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort(p.url.Hostname(), cmp.Or(p.url.Port(), "80")))
	if err != nil {
		return nil, fmt.Errorf("the proxy cannot be reached: %w", brief(err))
	}
	target := rule.Join(to.host, to.port)
	request := "CONNECT " + target + " HTTP/1.1\r\nHost: " + target + "\r\nUser-Agent: contain\r\n"
	if user := p.url.User; user != nil {
		password, _ := user.Password()
		request += "Proxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)) + "\r\n"
	}
	deadline, _ := ctx.Deadline()
	_ = conn.SetDeadline(deadline)
	if _, err = io.WriteString(conn, request+"\r\n"); err == nil {
		err = readProxyAnswer(conn)
	}
	if err != nil {
		conn.Close()
		return nil, brief(err)
	}
	_ = conn.SetDeadline(time.Time{})
	return conn.(*net.TCPConn), nil //nolint:forcetypeassert // "tcp" gives no other
}

// readProxyAnswer reads a byte at a time, since what follows is the server's. None of it reaches the workload.
func readProxyAnswer(from io.Reader) error {
	var head []byte
	for b := make([]byte, 1); !bytes.HasSuffix(head, []byte("\n\r\n")) && !bytes.HasSuffix(head, []byte("\n\n")); {
		if _, err := io.ReadFull(from, b); err != nil {
			return fmt.Errorf("the proxy did not answer: %w", brief(err))
		}
		if head = append(head, b[0]); len(head) > maxProxyAnswer {
			return errors.New("the proxy's answer is too large")
		}
	}
	line, _, _ := strings.Cut(string(head), "\n")
	words := append(strings.Fields(line), "", "")
	switch status, err := strconv.ParseUint(words[1], 10, 10); {
	case err != nil || !strings.HasPrefix(words[0], "HTTP/1."):
		return errors.New("the proxy's answer is not HTTP")
	case status/100 != 2:
		return fmt.Errorf("the proxy refused it with status %d", status)
	}
	return nil
}
