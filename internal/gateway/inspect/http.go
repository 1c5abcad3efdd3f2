package inspect

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strconv"
	"strings"
)

const blanks = " \t\r\n\v\f"

func badRequest(problem string) error { return &Refusal{Problem: problem} }

// text tells HTTP from other protocols by the first line. That is passed on as
// it comes, since another protocol may wait for an answer before it sends a newline.
func (c *checker) text() error {
	var line []byte
	sent, inMethod, held := 0, true, false
	for {
		b, err := c.in.ReadByte()
		if err != nil {
			return err
		}
		if c.budget--; c.budget < 0 {
			return badRequest("its first line is too long")
		}
		line = append(line, b)
		blank := strings.IndexByte(blanks, b) >= 0
		switch {
		case blank && len(line) == 1: // servers pass over these
			if err := c.send(line); err != nil {
				return err
			}
			line = line[:0]
		case b == '\n' && looksLikeHTTP(string(line)):
			return c.http(trimNewline(string(line)), sent)
		case b == '\n', inMethod && !blank && !isToken(string(rune(b))):
			return c.send(line[sent:])
		case blank:
			inMethod = false
		}
		// A server may act on a line that is cut short, so one with a URL in it waits.
		if held = held || bytes.HasSuffix(line, []byte("://")); !held && c.in.Buffered() == 0 {
			if err := c.send(line[sent:]); err != nil {
				return err
			}
			sent = len(line)
		}
	}
}

// looksLikeHTTP errs towards yes, as lenient servers do.
func looksLikeHTTP(line string) bool {
	words := strings.Fields(line)
	return strings.Contains(strings.ToUpper(line), "HTTP/") || (len(words) > 1 && (words[1][0] == '/' || strings.Contains(words[1], "://")))
}

// http checks every request, since each may name another host. Of the first line, sent bytes have gone already.
func (c *checker) http(line string, sent int) error {
	for first := true; ; first, sent = false, 0 {
		var r request
		if err := c.readRequest(&r, line); err != nil {
			return err
		}
		// Only the answer to the first request is seen. A client whose idle connection closes tries a new one.
		if r.upgrades && !first {
			return io.EOF
		}
		if err := c.send(r.head[sent:]); err != nil {
			return err
		}
		if err := c.passBody(&r); err != nil {
			return err
		}
		if r.upgrades && c.Switched() {
			return nil
		}
		for c.budget, line = MaxHead, ""; line == ""; {
			var err error
			if line, err = c.readLine(); err != nil {
				return err
			}
		}
	}
}

// A request is a head as it will be sent, with every line ending in CRLF.
type request struct {
	head     []byte
	length   int64
	framed   bool // it has said how long its body is
	chunked  bool
	upgrades bool
}

func (c *checker) readRequest(r *request, line string) error {
	words := strings.Split(line, " ")
	if len(words) != 3 || !isToken(words[0]) || words[1] == "" || strings.ContainsAny(line, "\t\r\v\f\x00") {
		return badRequest("its first line is malformed")
	}
	method, target, version := words[0], words[1], words[2]
	if version != "HTTP/1.1" && version != "HTTP/1.0" {
		return badRequest("without TLS only HTTP/1.0 and HTTP/1.1 can be read")
	}
	if strings.EqualFold(method, "CONNECT") {
		return badRequest("CONNECT would lead to another host")
	}
	if target[0] != '/' && target != "*" {
		scheme, rest, _ := strings.Cut(target, "://")
		if !isToken(scheme) || rest == "" {
			return badRequest("its target is malformed")
		}
		if host := rest[:strings.IndexAny(rest+"/", "/?")]; !c.Allowed(host) {
			return &Refusal{Host: host}
		}
	}
	if err := c.screen(target); err != nil {
		return err
	}
	r.head = append([]byte(line), "\r\n"...)
	if err := c.readFields(r); err != nil {
		return err
	}
	if r.chunked && version == "HTTP/1.0" {
		return badRequest("HTTP/1.0 has no chunks")
	}
	return nil
}

func (c *checker) screen(text string) error {
	if c.Screen == nil {
		return nil
	}
	if err := c.Screen(text); err != nil {
		return &Refusal{Problem: err.Error(), Screened: true}
	}
	return nil
}

// readFields reads up to and including the empty line.
func (c *checker) readFields(r *request) error {
	for {
		line, err := c.readLine()
		if err != nil {
			return err
		}
		if line == "" {
			r.head = append(r.head, "\r\n"...)
			return nil
		}
		name, value, ok := strings.Cut(line, ":")
		if !ok || !isToken(name) {
			return badRequest("a header is malformed")
		}
		if err := c.screen(strings.Trim(value, " \t")); err != nil {
			return err
		}
		switch name, value = strings.ToLower(name), strings.Trim(value, " \t"); name {
		case "host":
			if value != "" && !c.Allowed(value) {
				return &Refusal{Host: value}
			}
		case "content-length", "transfer-encoding":
			if err := r.frame(name, value); err != nil {
				return err
			}
		case "upgrade":
			// After an upgrade to HTTP/2 no Host could be read. Without the header, the server carries on in HTTP/1.1.
			if !strings.EqualFold(value, "websocket") {
				continue
			}
			r.upgrades = true
		}
		r.head = append(append(r.head, line...), "\r\n"...)
	}
}

func (r *request) frame(name, value string) error {
	length, err := strconv.ParseUint(value, 10, 62)
	switch {
	case r.framed:
		return badRequest("its length is given twice")
	case name == "content-length" && err == nil:
		r.length = int64(length)
	case name == "transfer-encoding" && strings.EqualFold(value, "chunked"):
		r.chunked = true
	default:
		return badRequest("its length is malformed")
	}
	r.framed = true
	return nil
}

func (c *checker) passBody(r *request) error {
	if !r.chunked {
		return c.pass(r.length)
	}
	for {
		c.budget = MaxHead
		line, err := c.readLine()
		if err != nil {
			return err
		}
		digits, _, _ := strings.Cut(line, ";") // extensions are dropped: servers disagree on where they end
		digits = strings.TrimRight(digits, " \t")
		size, err := strconv.ParseUint(digits, 16, 62)
		if err != nil {
			return badRequest("a chunk is malformed")
		}
		if size == 0 {
			trailer := request{head: []byte("0\r\n"), framed: true}
			if err := c.readFields(&trailer); err != nil {
				return err
			}
			return c.send(trailer.head)
		}
		if err := c.passChunk(int64(size)); err != nil {
			return err
		}
	}
}

func (c *checker) passChunk(size int64) error {
	if err := c.send([]byte(strconv.FormatInt(size, 16) + "\r\n")); err != nil {
		return err
	}
	if err := c.pass(size); err != nil {
		return err
	}
	if rest, err := c.readLine(); err != nil {
		return err
	} else if rest != "" {
		return badRequest("a chunk is longer than it says")
	}
	return c.send([]byte("\r\n"))
}

func (c *checker) readLine() (string, error) {
	var whole []byte
	for {
		part, err := c.in.ReadSlice('\n')
		if c.budget -= len(part); c.budget < 0 {
			return "", badRequest("its head is too large")
		}
		if whole = append(whole, part...); errors.Is(err, bufio.ErrBufferFull) {
			continue
		} else if err != nil {
			return "", err
		}
		line := trimNewline(string(whole))
		if strings.ContainsAny(line, "\r\x00") {
			return "", badRequest("a line holds a control character")
		}
		return line, nil
	}
}

func trimNewline(line string) string { return strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r") }

func isToken(s string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r) })
}
