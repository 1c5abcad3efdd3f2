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

// MaxHead is how much may come before the final status. Browsers allow less.
const MaxHead = 1 << 20

// Drain is how long the rest of a response is read. Hanging up sooner makes many servers log a broken pipe.
const Drain = 100 * time.Millisecond

var errNotHTTP = errors.New("the answer is not HTTP")

// A Request is a GET.
type Request struct {
	Host, Path string
	Headers    [][2]string // each a name and its value
	Browser    bool        // it is made as a browser would, which offers HTTP/2
	Local      bool        // the server is on this machine
}

func newRequest(target *url.URL, asBrowser bool) Request {
	r := Request{Browser: asBrowser, Host: target.Host, Path: escape(target.RequestURI()), Headers: [][2]string{{"User-Agent", "contain"}, {"Accept", "*/*"}}}
	if asBrowser {
		r.Headers = [][2]string{
			{"User-Agent", "Mozilla/5.0 (compatible; contain)"},
			{"Accept", "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"},
			{"Accept-Language", "en-US,en;q=0.9,*;q=0.5"},
			{"Accept-Encoding", "gzip, deflate, br"},
		}
	}
	if target.User != nil {
		password, _ := target.User.Password()
		r.Headers = append(r.Headers, [2]string{"Authorization", "Basic " + base64.StdEncoding.EncodeToString([]byte(target.User.Username()+":"+password))})
	}
	return r
}

// escape encodes what a browser would in a query, which package url leaves as it was typed.
func escape(uri string) string {
	var escaped []byte
	for _, c := range []byte(uri) {
		if c <= ' ' || c > '~' || c == '"' || c == '<' || c == '>' {
			escaped = fmt.Appendf(escaped, "%%%02X", c)
		} else {
			escaped = append(escaped, c)
		}
	}
	return string(escaped)
}

// plainHTTP is the [Exchange] for http. It spares every importer the start-up cost of net/http.
func plainHTTP(_ context.Context, conn net.Conn, r Request) (int, error) {
	if _, err := io.WriteString(conn, r.text()); err != nil {
		return 0, err
	}
	status, err := readStatus(io.LimitReader(conn, MaxHead))
	if err == nil {
		_ = conn.SetDeadline(time.Now().Add(Drain))
		_, _ = io.Copy(io.Discard, conn)
	}
	return status, err
}

func (r Request) text() string {
	var text strings.Builder
	text.WriteString("GET " + r.Path + " HTTP/1.1\r\nHost: " + r.Host + "\r\n")
	for _, header := range r.Headers {
		text.WriteString(header[0] + ": " + header[1] + "\r\n")
	}
	return text.String() + "Connection: close\r\n\r\n"
}

// readStatus returns the final status, passing over interim responses such as 103.
func readStatus(response io.Reader) (int, error) {
	lines := bufio.NewScanner(response)
	lines.Buffer(nil, MaxHead)
	for lines.Scan() {
		fields := strings.Fields(lines.Text())
		if len(fields) == 0 {
			continue
		}
		if len(fields) < 2 || !strings.HasPrefix(strings.ToUpper(fields[0]), "HTTP/") {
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
