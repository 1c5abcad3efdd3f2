package inspect

import (
	"errors"
	"io"
)

// The numbers of RFC 8446 and RFC 6066.
const (
	firstRecordType, lastRecordType = 20, 24
	handshakeRecord                 = 22
	recordHeader                    = 5
	clientHello                     = 1
	messageHeader                   = 4
	serverNameExtension             = 0
)

func badHello(problem string) error { return &Refusal{TLS: true, Problem: problem} }

// tls holds back the records of a ClientHello, which may be many, until it is whole.
func (c *checker) tls() error {
	var records, message []byte
	for len(message) < messageHeader || len(message) < messageHeader+number(message[1:messageHeader]) {
		header, err := c.in.Peek(recordHeader)
		if err != nil {
			return err
		}
		size := recordHeader + number(header[3:])
		if header[0] != handshakeRecord {
			return badHello("TLS does not begin with a handshake")
		}
		if c.budget -= size; c.budget < 0 {
			return badHello("its ClientHello is too large")
		}
		record := make([]byte, size)
		if _, err := io.ReadFull(c.in, record); errors.Is(err, io.ErrUnexpectedEOF) {
			return io.EOF
		} else if err != nil {
			return err
		}
		records, message = append(records, record...), append(message, record[recordHeader:]...)
	}
	names, ok := serverNames(message)
	if !ok {
		return badHello("its ClientHello is malformed")
	}
	for _, name := range names {
		if !c.Allowed(name) {
			return &Refusal{TLS: true, Host: name}
		}
	}
	return c.send(records)
}

// serverNames returns every name in a ClientHello, although there should be one at most.
func serverNames(message []byte) (names []string, ok bool) {
	const versionAndRandom = 2 + 32
	ok = true
	whole := fields{message, &ok}
	if number(whole.take(1)) != clientHello {
		return nil, false
	}
	hello := whole.list(3)
	hello.take(versionAndRandom)
	hello.list(1)             // the session
	hello.list(2)             // the cipher suites
	hello.list(1)             // the compression methods
	if len(hello.data) == 0 { // extensions are optional before TLS 1.3
		return nil, ok && len(whole.data) == 0
	}
	for extensions := hello.list(2); len(extensions.data) > 0; {
		kind, content := number(extensions.take(2)), extensions.list(2)
		for kind == serverNameExtension && len(content.data) > 0 {
			for list := content.list(2); len(list.data) > 0; {
				list.take(1) // the kind of name, of which there is only one
				names = append(names, string(list.list(2).data))
			}
		}
	}
	return names, ok && len(hello.data) == 0 && len(whole.data) == 0
}

// fields reads TLS's encoding. A read past the end empties it, and clears ok.
type fields struct {
	data []byte
	ok   *bool
}

func (f *fields) take(n int) []byte {
	if n > len(f.data) {
		f.data, *f.ok = nil, false
		return nil
	}
	taken := f.data[:n]
	f.data = f.data[n:]
	return taken
}

// list takes a length of so many bytes, and what it counts.
func (f *fields) list(lengthSize int) fields {
	return fields{f.take(number(f.take(lengthSize))), f.ok}
}

func number(bigEndian []byte) (n int) {
	for _, b := range bigEndian {
		n = n<<8 | int(b)
	}
	return n
}
