// Package wire holds every message between contain's processes, and their codec.
//
// The connection between a host and its supervisor is the lease: when it ends,
// the other side is gone. The host sends [Request] values and receives [Notice] values:
//
//	Claim*  Start  →  StartFailed, after which it may try again, or Started
//	Stop, Signal, Ready …  →  Answer, Ending, Suspended, Keeping …
//	Release → Answer, the last message;  or  Emptied → Delivered → Finished
//
// A helper gets an [Order] and sends [Reply] values. A companion gets [Brief]
// values and sends [Findings].
//
// Both ends must be of one release: raise the version with any release that changes a message.
package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"sync"
)

// A frame is the magic, then the version, the number of files and the length of
// the payload as 32-bit little-endian numbers, then the payload.
const (
	magic      = "CNTN"
	version    = 2
	headerSize = len(magic) + 3*4

	maxPayload = 16 << 20 // more than any system takes as arguments and environment
	maxFiles   = 1 << 16
)

// ErrProtocol is matched by the error for a message that cannot be understood.
var ErrProtocol = errors.New("lease protocol")

// A Message is what a [Conn] carries.
type Message interface {
	Request | Notice | Order | Reply | Brief | Findings | Repair | Repaired
}

// A Conn is one end of a connection. Send may be called concurrently; Receive may not.
type Conn[Out, In Message] struct {
	link    *link
	sending sync.Mutex
}

// Host is the host's end.
type Host = Conn[Request, Notice]

// Supervisor is the supervisor's end.
type Supervisor = Conn[Notice, Request]

// Send writes a message. The files in it stay open, and the caller's to close.
func (c *Conn[Out, In]) Send(message Out) error {
	e := encoder{data: make([]byte, headerSize, 256)}
	e.value(reflect.ValueOf(message))
	size := len(e.data) - headerSize
	if err := checkSize(uint64(size), uint64(len(e.files))); err != nil {
		return err
	}
	copy(e.data, magic)
	for i, n := range []int{version, len(e.files), size} {
		binary.LittleEndian.PutUint32(e.data[len(magic)+4*i:], uint32(n))
	}
	c.sending.Lock()
	defer c.sending.Unlock()
	return c.link.write(e.data, e.files)
}

// Receive reads the next message. The files in it are the caller's to close.
func (c *Conn[Out, In]) Receive() (message In, err error) {
	payload, count, err := readFrame(c.link)
	if err != nil {
		return message, err
	}
	files, err := c.link.takeFiles(count)
	if err != nil {
		return message, err
	}
	d := decoder{data: payload, files: slices.Clone(files)}
	d.value(reflect.ValueOf(&message).Elem())
	if d.err != nil {
		closeAll(files)
		return *new(In), fmt.Errorf("%w: %w", ErrProtocol, d.err)
	}
	closeAll(d.files)
	return message, nil
}

// Alive reports whether an idle lease still has its other end.
func (c *Conn[Out, In]) Alive() bool { return c.link.quiet() }

// Close ends the lease, and interrupts Send and Receive.
func (c *Conn[Out, In]) Close() error { return c.link.Close() }

func readFrame(r io.Reader) (payload []byte, files int, err error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return nil, 0, err
	}
	field := func(i int) uint64 { return uint64(binary.LittleEndian.Uint32(header[len(magic)+4*i:])) }
	if string(header[:len(magic)]) != magic {
		return nil, 0, fmt.Errorf("%w: the other end does not speak it", ErrProtocol)
	}
	if field(0) != version {
		return nil, 0, fmt.Errorf("%w: the other end speaks version %d, and this end version %d; both must be of one release of contain", ErrProtocol, field(0), version)
	}
	if err := checkSize(field(2), field(1)); err != nil {
		return nil, 0, err
	}
	payload = make([]byte, field(2))
	_, err = io.ReadFull(r, payload)
	return payload, int(field(1)), err
}

func checkSize(payload, files uint64) error {
	if payload > maxPayload || files > maxFiles {
		return fmt.Errorf("%w: a message of %d bytes and %d files is too large", ErrProtocol, payload, files)
	}
	return nil
}
