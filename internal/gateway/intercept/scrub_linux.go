package intercept

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/contain/contain/internal/wire"
)

// A needle is one spelling of a secret. Its cover is as long, so no length changes.
type needle struct {
	text, cover []byte
	word        bool // it has no separator
}

// separates reports whether r is one of the characters that end a JSON value, a tag or a word.
func separates(r rune) bool { return r > '~' || strings.ContainsRune(` "',;<>[]{}`, r) }

func newNeedle(text, cover string) needle {
	return needle{[]byte(text), []byte((cover + strings.Repeat("x", len(text)))[:len(text)]), !strings.ContainsFunc(text, separates)}
}

// needlesFor returns a secret as it is, escaped for a URL or for JSON, and in Base64 at each offset.
func needlesFor(value, placeholder string) (needles []needle) {
	add := func(text, cover string) {
		if !slices.ContainsFunc(needles, func(n needle) bool { return string(n.text) == text }) {
			needles = append(needles, newNeedle(text, cover))
		}
	}
	quoted, _ := json.Marshal(value) // a string always encodes
	inJSON := string(quoted[1 : len(quoted)-1])
	minimal := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(value)
	for _, text := range []string{value, url.QueryEscape(value), url.PathEscape(value), inJSON, minimal, strings.ReplaceAll(minimal, "/", `\/`)} {
		add(text, placeholder)
	}
	for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
		for offset := range 3 {
			// The characters at each end also depend on what stands beside it.
			middle := func(text string) string {
				return encoding.EncodeToString(append(make([]byte, offset), text...))[(8*offset+5)/6 : 8*(offset+len(text))/6]
			}
			add(middle(value), middle(placeholder))
		}
	}
	return needles
}

// scrub covers each needle in data.
func scrub(needles []needle, data []byte) {
	for _, n := range needles {
		for rest := data; ; {
			i := bytes.Index(rest, n.text)
			if i < 0 {
				break
			}
			rest = rest[i+copy(rest[i:], n.cover):]
		}
	}
}

// unfinished returns how many bytes at the end of data may be the start of a needle.
//
// Only the first few are compared with it. Were the rest, a workload that can have its
// guesses echoed would learn the secret byte by byte, from what is held back.
func unfinished(needles []needle, data []byte) (most int) {
	const compared = 3
	for _, n := range needles {
		for size := 1; size < len(n.text) && size <= len(data); size++ {
			tail := data[len(data)-size:]
			if tail[0] < ' ' || (n.word && separates(rune(tail[0]))) { // no secret has a control character, so a line is never held
				break
			} else if size > most && bytes.HasPrefix(n.text, tail[:min(size, compared)]) {
				most = size
			}
		}
	}
	return most
}

// A scrubber covers the needles in a stream, and passes on the rest as it comes.
type scrubber struct {
	needles []needle
	from    io.Reader
	held    []byte // read, and not yet passed on
	ready   int    // how much of that may be
	err     error
}

func (s *scrubber) Read(p []byte) (int, error) {
	for s.ready == 0 && s.err == nil && len(p) > 0 {
		var n int
		n, s.err = s.from.Read(p)
		if len(s.held) == 0 { // the usual case needs no copy
			scrub(s.needles, p[:n])
			safe := n - unfinished(s.needles, p[:n])
			if s.held = append(s.held, p[safe:n]...); safe > 0 {
				return safe, nil
			}
			continue
		}
		s.held = append(s.held, p[:n]...)
		scrub(s.needles, s.held)
		s.ready = len(s.held) - unfinished(s.needles, s.held)
	}
	if errors.Is(s.err, io.EOF) { // after any other end, the start of a secret stays unsent
		s.ready = len(s.held)
	}
	if s.ready == 0 {
		return 0, s.err
	}
	n := copy(p, s.held[:s.ready])
	s.held, s.ready = s.held[:copy(s.held, s.held[n:])], s.ready-n
	return n, nil
}

func (x *exchange) scrubText(text string) string {
	data := []byte(text)
	scrub(x.needles, data)
	return string(data)
}

func (x *exchange) scrubHeader(header http.Header) {
	for name, values := range header {
		lower := strings.ToLower(name) // since its case has been changed
		if slices.ContainsFunc(x.secrets, func(s wire.Secret) bool { return strings.Contains(lower, strings.ToLower(string(s.Value))) }) {
			delete(header, name)
		}
		for i, value := range values {
			values[i] = x.scrubText(value)
		}
	}
}

// A scrubbedWriter scrubs the headers of each response, also of an informational one.
type scrubbedWriter struct {
	http.ResponseWriter
	x *exchange
}

func (w scrubbedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w scrubbedWriter) WriteHeader(status int) {
	header := w.Header()
	w.x.scrubHeader(header)
	header.Del("Alt-Svc") // which would send the client to where nothing is read, and nothing is allowed
	if _, given := header["Content-Type"]; !given && status >= http.StatusOK {
		header["Content-Type"] = nil // or one would be guessed
	}
	w.ResponseWriter.WriteHeader(status)
}

// scrubResponse sees to the body, which it passes on uncompressed.
func (x *exchange) scrubResponse(r *http.Response) error {
	if len(x.needles) == 0 {
		return nil
	}
	if conn, ok := r.Body.(io.ReadWriteCloser); ok && r.StatusCode == http.StatusSwitchingProtocols {
		x.scrubHeader(r.Header)
		r.Status, r.Body = "", scrubSocket(x.needles, conn)
		return nil
	}
	var body io.Reader = r.Body
	encoding := strings.ToLower(strings.Join(r.Header.Values("Content-Encoding"), ","))
	if empty := r.ContentLength == 0 || x.in.Method == http.MethodHead || r.StatusCode == http.StatusNotModified; encoding != "" && encoding != "identity" && !empty && !isArchive(r) {
		var err error
		switch encoding {
		case "gzip", "x-gzip":
			body, err = gzip.NewReader(body)
		case "deflate":
			body, err = zlib.NewReader(body)
		default:
			err = fmt.Errorf("its encoding is %.32q", encoding)
		}
		if errors.Is(err, io.EOF) {
			body = http.NoBody
		} else if err != nil {
			return fmt.Errorf("the response cannot be searched for secrets: %w", err)
		}
		r.ContentLength = -1
		r.Header.Del("Content-Length")
		r.Header.Del("Content-Encoding")
	}
	r.Body = readCloser{&scrubber{needles: x.needles, from: body}, r.Body}
	return nil
}

// isArchive reports whether a body is a compressed file, which some servers label as an encoding
// although none was asked for. Its client stores it as it comes, and checks its sum.
func isArchive(r *http.Response) bool {
	kind, _, _ := strings.Cut(r.Header.Get("Content-Type"), ";")
	return r.Request.Header.Get("Accept-Encoding") == "identity" && slices.Contains([]string{".gz", ".tgz"}, path.Ext(r.Request.URL.Path)) &&
		slices.Contains([]string{"application/gzip", "application/x-gzip", "application/x-tar", "application/octet-stream", "binary/octet-stream"}, kind)
}

type readCloser struct {
	io.Reader
	io.Closer
}

// A socket is a WebSocket whose messages from the server are scrubbed. A stream's
// scrubber would not do: it would hold back the end of a message until the next came.
type socket struct {
	io.WriteCloser
	scrubbed *io.PipeReader
}

func scrubSocket(needles []needle, conn io.ReadWriteCloser) socket {
	r, w := io.Pipe()
	go func() {
		f, err := &frames{in: bufio.NewReader(conn), out: bufio.NewWriter(w), needles: needles}, error(nil)
		for err == nil {
			err = f.passMessage()
		}
		w.CloseWithError(err)
	}()
	return socket{conn, r}
}

func (s socket) Read(p []byte) (int, error) { return s.scrubbed.Read(p) }

func (s socket) Close() error { return errors.Join(s.scrubbed.Close(), s.WriteCloser.Close()) }

// The bits of a frame's first two bytes (RFC 6455).
const (
	frameFinal, frameReserved, frameControl = 0x80, 0x70, 0x08
	frameMasked, frameLong, frameLonger     = 0x80, 126, 127
)

// frames passes on what a server sends over a WebSocket.
type frames struct {
	in      *bufio.Reader
	out     *bufio.Writer
	needles []needle

	left  int64 // of the present fragment
	final bool  // that is its message's last
}

func (f *frames) readHead() (kind byte, size int64, err error) {
	var head [2]byte
	var extended [8]byte
	if _, err := io.ReadFull(f.in, head[:]); err != nil {
		return 0, 0, err
	}
	switch extended[7] = head[1]; head[1] {
	case frameLong:
		_, err = io.ReadFull(f.in, extended[6:])
	case frameLonger:
		_, err = io.ReadFull(f.in, extended[:])
	}
	if size = int64(binary.BigEndian.Uint64(extended[:])); head[0]&frameReserved != 0 || head[1]&frameMasked != 0 || size < 0 {
		err = errors.New("a frame cannot be searched for secrets")
	}
	return head[0], size, err
}

// write sends a frame whose payload is already scrubbed.
func (f *frames) write(kind byte, size int64, payload io.Reader) error {
	head := []byte{kind, byte(size)}
	if size > 0xffff {
		head = binary.BigEndian.AppendUint64([]byte{kind, frameLonger}, uint64(size))
	} else if size >= frameLong {
		head = binary.BigEndian.AppendUint16([]byte{kind, frameLong}, uint16(size))
	}
	_, _ = f.out.Write(head) // its error is kept for Flush
	if _, err := io.CopyN(f.out, payload, size); err != nil {
		return err
	}
	return f.out.Flush()
}

func (f *frames) passWhole(kind byte, size int64) error {
	return f.write(kind, size, &scrubber{needles: f.needles, from: io.LimitReader(f.in, size)})
}

// passMessage keeps a message of one frame as it is. One of several is cut anew, since a secret may span two.
func (f *frames) passMessage() error {
	kind, size, err := f.readHead()
	if err != nil {
		return err
	} else if kind&frameFinal != 0 {
		return f.passWhole(kind, size)
	}
	f.left, f.final = size, false
	buffer := buffers.Get()
	defer buffers.Put(buffer)
	for message := (&scrubber{needles: f.needles, from: f}); ; kind = 0 {
		n, err := message.Read(buffer)
		if errors.Is(err, io.EOF) {
			return f.write(kind|frameFinal, 0, http.NoBody)
		} else if err != nil {
			return err
		}
		if err := f.write(kind, int64(n), bytes.NewReader(buffer[:n])); err != nil {
			return err
		}
	}
}

// Read returns the payload of a message in fragments, and passes on the control frames between them.
func (f *frames) Read(p []byte) (n int, err error) {
	for f.left == 0 && err == nil {
		if f.final {
			return 0, io.EOF
		}
		var kind byte
		var size int64
		if kind, size, err = f.readHead(); err == nil && kind&frameControl != 0 {
			err = f.passWhole(kind, size)
		} else {
			f.left, f.final = size, kind&frameFinal != 0
		}
	}
	if err == nil {
		n, err = f.in.Read(p[:min(int64(len(p)), f.left)])
		f.left -= int64(n)
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}
