package ready

import (
	"bufio"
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
)

// attemptTimeout is generous, since a dev server may compile on its first request.
const attemptTimeout = 15 * time.Second

// HTTP waits until a GET of address gives a status from 200 to 399. If ports is
// not nil, a server on this machine counts only if it belongs to the workload.
func HTTP(address string, ports Ports) (Probe, error) {
	target, err := parseURL(address)
	if err != nil {
		return nil, err
	}
	return poll(func(ctx context.Context) error {
		if err := get(ctx, target, ports); err != nil {
			return fmt.Errorf("GET http://%s%s: %w", target.Host, target.EscapedPath(), err)
		}
		return nil
	}), nil
}

func parseURL(address string) (*url.URL, error) {
	target, err := url.Parse(address)
	if err == nil && target.Scheme == "https" {
		return nil, fmt.Errorf("readiness over https: %w; wait for the port instead", errors.ErrUnsupported)
	}
	if err != nil || target.Scheme != "http" || target.Hostname() == "" {
		return nil, errors.New("the readiness URL must look like http://localhost:3000/health")
	}
	if port, err := strconv.ParseUint(cmp.Or(target.Port(), "80"), 10, 16); err != nil || port == 0 {
		return nil, fmt.Errorf("the readiness URL has port %s, which is not from 1 to 65535", target.Port())
	}
	return target, nil
}

func get(ctx context.Context, target *url.URL, ports Ports) error {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(target.Hostname(), cmp.Or(target.Port(), "80")))
	if err != nil {
		return brief(err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()

	near, _ := conn.LocalAddr().(*net.TCPAddr)
	far, _ := conn.RemoteAddr().(*net.TCPAddr)
	if ports != nil && (far.IP.IsLoopback() || far.IP.Equal(near.IP)) {
		if err := ports.include(ctx, far.Port); err != nil {
			return fmt.Errorf("another server has the port: %w", err)
		}
	}
	if _, err := io.WriteString(conn, request(target)); err != nil {
		return brief(err)
	}
	response := io.LimitReader(conn, 1<<20)
	status, err := readStatus(response)
	if err != nil {
		return brief(err)
	}
	// Hanging up in mid-response makes many servers log a broken pipe.
	_ = conn.SetDeadline(time.Now().Add(100 * time.Millisecond))
	_, _ = io.Copy(io.Discard, response)
	if status >= 400 {
		return fmt.Errorf("status %d", status)
	}
	return nil
}

func request(target *url.URL) string {
	text := "GET " + strings.ReplaceAll(target.RequestURI(), " ", "%20") + " HTTP/1.1\r\nHost: " + target.Host +
		"\r\nUser-Agent: contain\r\nAccept: */*\r\nConnection: close\r\n"
	if target.User != nil {
		password, _ := target.User.Password()
		text += "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(target.User.Username()+":"+password)) + "\r\n"
	}
	return text + "\r\n"
}

var errNotHTTP = errors.New("the answer is not HTTP")

// readStatus returns the final status, passing over interim responses such as 103.
func readStatus(response io.Reader) (int, error) {
	lines := bufio.NewScanner(response)
	for lines.Scan() {
		fields := strings.Fields(lines.Text())
		if len(fields) < 2 || !strings.HasPrefix(fields[0], "HTTP/1.") {
			return 0, errNotHTTP
		}
		status, err := strconv.Atoi(fields[1])
		if err != nil || status < 100 || status > 999 {
			return 0, errNotHTTP
		}
		if status >= 200 {
			return status, nil
		}
		for lines.Scan() && lines.Text() != "" {
			continue
		}
	}
	return 0, cmp.Or(lines.Err(), errors.New("the connection closed without an answer"))
}

// brief drops the addresses from a network error, which the caller has named.
func brief(err error) error {
	if opErr, ok := errors.AsType[*net.OpError](err); ok {
		return opErr.Err
	}
	return err
}
