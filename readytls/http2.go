package readytls

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http2/hpack"

	"github.com/contain/contain/internal/host/ready"
)

// What one request takes of RFC 9113. Package http2 would bring net/http with it.
const (
	preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"

	headersFrame, resetFrame, settingsFrame, goAwayFrame, continuationFrame = 1, 3, 4, 7, 9

	endStream, acknowledged, endHeaders, padded, prioritised = 1, 1, 4, 8, 32

	noPush    = "\x00\x02\x00\x00\x00\x00" // the setting ENABLE_PUSH, at 0
	tableSize = 4096
)

type frame struct {
	kind, flags byte
	stream      uint32
	payload     []byte
}

// http2 is the [ready.Exchange] for a server that chose HTTP/2. Some speak nothing else.
func http2(conn io.ReadWriter, r ready.Request) (status int, err error) {
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	for _, field := range append([][2]string{{":method", "GET"}, {":scheme", "https"}, {":authority", r.Host}, {":path", r.Path}}, r.Headers...) {
		_ = encoder.WriteField(hpack.HeaderField{Name: strings.ToLower(field[0]), Value: field[1]}) // a buffer takes it
	}
	settings, get := frame{kind: settingsFrame, payload: []byte(noPush)}, frame{headersFrame, endStream | endHeaders, 1, block.Bytes()}
	if _, err := conn.Write(slices.Concat([]byte(preface), settings.encode(), get.encode())); err != nil {
		return 0, err
	}
	decoder := hpack.NewDecoder(tableSize, func(field hpack.HeaderField) {
		if field.Name == ":status" {
			status, _ = strconv.Atoi(field.Value) // one that is no number is no final status
		}
	})
	for response := io.LimitReader(conn, ready.MaxHead); status < 200; {
		f, err := readFrame(response)
		switch {
		case err != nil:
		case f.kind == settingsFrame && f.flags&acknowledged == 0:
			_, err = conn.Write(frame{kind: settingsFrame, flags: acknowledged}.encode())
		case f.kind == headersFrame || f.kind == continuationFrame:
			if _, err = decoder.Write(f.fields()); err == nil && f.flags&endHeaders != 0 {
				err = decoder.Close()
			}
		case f.kind == resetFrame:
			err = errors.New("the server refused the request")
		}
		if err != nil {
			return 0, err
		}
	}
	_, _ = conn.Write(frame{kind: goAwayFrame, payload: make([]byte, 8)}.encode()) // only a courtesy
	return status, nil
}

func (f frame) encode() []byte {
	head := binary.BigEndian.AppendUint32(nil, uint32(len(f.payload)))[1:]
	return append(binary.BigEndian.AppendUint32(append(head, f.kind, f.flags), f.stream), f.payload...)
}

func readFrame(from io.Reader) (frame, error) {
	var head [9]byte
	if _, err := io.ReadFull(from, head[:]); err != nil {
		return frame{}, err
	}
	length := binary.BigEndian.Uint32(head[:]) >> 8
	if length > ready.MaxHead {
		return frame{}, ready.ErrNotHTTP
	}
	f := frame{kind: head[3], flags: head[4], payload: make([]byte, length)}
	_, err := io.ReadFull(from, f.payload)
	return f, err
}

// fields returns the payload without its padding and priority.
func (f frame) fields() []byte {
	start, end := 0, len(f.payload)
	if f.kind == headersFrame && f.flags&padded != 0 && end > 0 {
		start, end = 1, end-int(f.payload[0])
	}
	if f.kind == headersFrame && f.flags&prioritised != 0 {
		start += 5
	}
	if start > end {
		return nil
	}
	return f.payload[start:end]
}
