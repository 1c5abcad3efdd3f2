package inspect

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

const good = "good.example.com"

// relay returns what the server gets of all that the client sends.
func relay(from io.Reader, switched bool) (string, error) {
	var to strings.Builder
	err := Check(Stream{
		From: from, To: &to,
		Pass: func(n int64) error {
			_, err := io.CopyN(&to, from, n)
			return err
		},
		Allowed:  func(host string) bool { return host == good },
		Switched: func() bool { return switched },
	})
	if err == nil {
		io.Copy(&to, from)
	}
	return to.String(), err
}

const (
	get     = "GET / HTTP/1.1\r\nHost: " + good + "\r\n"
	post    = "POST / HTTP/1.1\r\nHost: " + good + "\r\n"
	forged  = "GET / HTTP/1.1\r\nHost: bad\r\n\r\n"
	chunked = post + "Transfer-Encoding: chunked\r\n\r\n"
	upgrade = get + "Upgrade: websocket\r\n\r\n"
	same    = "what was sent"
)

var texts = []struct {
	name, sent, arrives, refusal string
	switched                     bool
}{
	{name: "two requests", sent: get + "\r\n" + get + "\r\n", arrives: same},
	{name: "a body that looks like a request", sent: post + "Content-Length: 29\r\n\r\n" + forged, arrives: same},
	{name: "chunks", sent: chunked + "1d\r\n" + forged + "\r\n0\r\nSum: 1\r\n\r\n", arrives: same},
	{name: "another protocol", sent: "SSH-2.0-x\r\n\x00\x01", arrives: same},
	{name: "a binary protocol", sent: "\x00\x00\x00\x08\x04\xd2\x16\x2f", arrives: same},
	{name: "a WebSocket", sent: upgrade + "\x81\x00", switched: true, arrives: same},
	{name: "bare newlines", sent: "GET / HTTP/1.1\nHost: " + good + "\n\n", arrives: get + "\r\n"},
	{name: "chunk extensions", sent: chunked + "1;a=\"\r\nx\r\n0\r\n\r\n", arrives: chunked + "1\r\nx\r\n0\r\n\r\n"},
	{name: "an upgrade to HTTP/2", sent: get + "Upgrade: h2c\r\n\r\n", arrives: get + "\r\n"},
	{name: "a late upgrade", sent: get + "\r\n" + upgrade + forged, switched: true, arrives: get + "\r\n"},

	{name: "a forged Host", sent: forged, refusal: "not allowed"},
	{name: "after blank lines", sent: "\r\n" + forged, arrives: "\r\n", refusal: "not allowed"},
	{name: "a second Host", sent: get + "hOsT:bad\r\n\r\n", refusal: "not allowed"},
	{name: "a later request", sent: get + "\r\n" + forged, arrives: get + "\r\n", refusal: "not allowed"},
	{name: "after chunks", sent: chunked + "0\r\n\r\n" + forged, arrives: chunked + "0\r\n\r\n", refusal: "not allowed"},
	{name: "after an upgrade that failed", sent: upgrade + forged, arrives: upgrade, refusal: "not allowed"},
	{name: "a URL", sent: "GET http://bad/ HTTP/1.1\r\nHost: " + good + "\r\n\r\n", refusal: "not allowed"},
	{name: "a URL with a user", sent: "GET http://" + good + "@bad/ HTTP/1.1\r\n\r\n", refusal: "not allowed"},
	{name: "a folded header", sent: get + "A: b\r\n Host: bad\r\n\r\n", refusal: "header is malformed"},
	{name: "a bare CR", sent: get + "A: b\rHost: bad\r\n\r\n", refusal: "control character"},
	{name: "two lengths", sent: post + "Content-Length: 0\r\nTransfer-Encoding: chunked\r\n\r\n", refusal: "twice"},
	{name: "a signed length", sent: post + "Content-Length: +1\r\n\r\nx", refusal: "length is malformed"},
	{name: "a long chunk", sent: chunked + "1\r\nxy\r\n", arrives: chunked + "1\r\nx", refusal: "longer than it says"},
	{name: "a tunnel", sent: "CONNECT " + good + ":443 HTTP/1.1\r\n\r\n", refusal: "CONNECT"},
	{name: "HTTP/2", sent: "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", refusal: "only HTTP/1.0 and HTTP/1.1"},
	{name: "HTTP/0.9", sent: "GET /\r\n", refusal: "first line"},
}

func TestText(t *testing.T) {
	for _, c := range texts {
		got, err := relay(strings.NewReader(c.sent), c.switched)
		if c.arrives == same {
			c.arrives = c.sent
		}
		refusal, refused := errors.AsType[*Refusal](err)
		if got != c.arrives || refused != (c.refusal != "") || refused && !strings.Contains(refusal.Error(), c.refusal) {
			t.Errorf("%s: got %q, %v; want %q, %s", c.name, got, err, c.arrives, c.refusal)
		}
	}
}

type endless byte

func (e endless) Read(p []byte) (int, error) {
	return copy(p, bytes.Repeat([]byte{byte(e)}, len(p))), nil
}

func TestEndlessHeadsAreRefused(t *testing.T) {
	for start, filler := range map[string]endless{"": 'A', "\n": '\n', get: 'A', get + "\r\n": '\n', chunked: '0', "\x16": 0x16} {
		if _, err := relay(io.MultiReader(strings.NewReader(start), io.LimitReader(filler, 2*MaxHead)), false); !errors.As(err, new(*Refusal)) {
			t.Errorf("%q and then %q: got %v", start, filler, err)
		}
	}
}

// A recording is a connection that reads a text, and keeps what is written.
type recording struct {
	net.Conn
	from io.Reader
	to   bytes.Buffer
}

func (r *recording) Read(p []byte) (int, error)  { return r.from.Read(p) }
func (r *recording) Write(p []byte) (int, error) { return r.to.Write(p) }

// hello returns the ClientHello of crypto/tls, in records of at most that size.
func hello(name string, size int) (records []byte) {
	conn := &recording{from: strings.NewReader("")}
	tls.Client(conn, &tls.Config{ServerName: name, InsecureSkipVerify: true, CurvePreferences: []tls.CurveID{tls.X25519}}).Handshake()
	for part := range slices.Chunk(conn.to.Bytes()[recordHeader:], size) {
		records = append(append(records, handshakeRecord, 3, 1, byte(len(part)>>8), byte(len(part))), part...)
	}
	return records
}

func TestServerName(t *testing.T) {
	for _, size := range []int{1, 50, 1 << 14} {
		for name, passes := range map[string]bool{good: true, "": true, "bad": false} {
			sent := string(hello(name, size)) + "and the rest"
			got, err := relay(iotest.HalfReader(strings.NewReader(sent)), false)
			refusal, _ := errors.AsType[*Refusal](err)
			if passes && got != sent || !passes && (got != "" || refusal == nil || *refusal != Refusal{TLS: true, Host: name}) {
				t.Errorf("%q in records of %d: %d bytes arrived, %v", name, size, len(got), err)
			}
		}
	}
}

func arrival(sent []byte, byByte bool) io.Reader {
	from := io.Reader(bytes.NewReader(sent))
	if byByte {
		from = iotest.OneByteReader(from)
	}
	got, _ := relay(from, false)
	return strings.NewReader(got)
}

// Whatever is sent, net/http finds no forbidden host in what arrives.
func FuzzHTTP(f *testing.F) {
	for _, c := range texts {
		f.Add([]byte(c.sent), false)
		f.Add([]byte(c.sent), true)
	}
	f.Fuzz(func(t *testing.T, sent []byte, byByte bool) {
		for server := bufio.NewReader(arrival(sent, byByte)); ; {
			r, err := http.ReadRequest(server)
			if err != nil {
				return
			}
			if r.Host != good && r.Host != "" {
				t.Fatalf("the server was asked for %q", r.Host)
			}
			if _, err := io.Copy(io.Discard, r.Body); err != nil {
				return
			}
		}
	})
}

// Whatever is sent, crypto/tls finds no forbidden name in what arrives.
func FuzzClientHello(f *testing.F) {
	for _, name := range []string{good, "", "bad"} {
		f.Add(hello(name, 100), true)
		f.Add(hello(name, 1<<14), false)
	}
	f.Fuzz(func(t *testing.T, sent []byte, byByte bool) {
		tls.Server(&recording{from: arrival(sent, byByte)}, &tls.Config{GetConfigForClient: func(h *tls.ClientHelloInfo) (*tls.Config, error) {
			if h.ServerName != good && h.ServerName != "" {
				t.Errorf("the server was asked for %q", h.ServerName)
			}
			return nil, io.EOF
		}}).Handshake()
	})
}
