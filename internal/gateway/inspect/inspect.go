// Package inspect finds the host that a client asks a web server for: the server
// name of TLS, and the Host of each HTTP request. It decrypts nothing.
//
// What begins like either protocol and cannot be understood is refused, since
// the server might read it differently. Any other protocol passes unread.
package inspect

import (
	"bufio"
	"io"
)

// MaxHead is the most bytes of a TLS ClientHello, and of an HTTP request's head.
const MaxHead = 128 << 10

// A Stream is what a client sends.
type Stream struct {
	From io.Reader
	To   io.Writer
	// Pass moves the next n bytes from From to To.
	Pass func(n int64) error
	// Allowed reports whether the client may ask for host, which is as it was sent.
	Allowed func(host string) bool
	// Screen, if not nil, returns why a URL or the value of a header must not be sent.
	Screen func(value string) error
	// Switched waits for the server's first response, and reports whether its status is 101.
	Switched func() bool
}

// A Refusal is the error for what must not reach the server.
type Refusal struct {
	TLS     bool
	Host    string // that is not allowed, unless there is a Problem
	Problem string // that keeps the host from being known
	// Screened says that the Problem is not that, but the error of [Stream.Screen].
	Screened bool
}

func (r *Refusal) Error() string {
	if r.Screened {
		return r.Problem
	} else if r.Problem != "" {
		return "the request cannot be checked: " + r.Problem
	}
	return "the request names a host that is not allowed"
}

// Check copies the stream for as long as it must be read. It returns nil if the
// rest may pass unread, [io.EOF] if there is no rest, a [*Refusal], or the error of From or To.
func Check(s Stream) error {
	c := checker{Stream: s, in: bufio.NewReader(s.From), budget: MaxHead}
	first, err := c.in.Peek(1)
	if err != nil {
		return err
	}
	if firstRecordType <= first[0] && first[0] <= lastRecordType {
		err = c.tls()
	} else {
		err = c.text()
	}
	if err != nil {
		return err
	}
	return c.pass(int64(c.in.Buffered()))
}

type checker struct {
	Stream
	in     *bufio.Reader
	budget int // bytes that the present head may still take
}

func (c *checker) send(data []byte) (err error) {
	if len(data) > 0 {
		_, err = c.To.Write(data)
	}
	return err
}

// pass copies n bytes, beginning with those that were read ahead.
func (c *checker) pass(n int64) error {
	ahead, _ := c.in.Peek(int(min(n, int64(c.in.Buffered()))))
	_, _ = c.in.Discard(len(ahead))
	if err := c.send(ahead); err != nil || n == int64(len(ahead)) {
		return err
	}
	return c.Pass(n - int64(len(ahead)))
}
