package gateway

import (
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sys/descriptor"
)

const (
	bufferSize = 32 << 10
	// A pipe counts towards a limit for all of the user's, so there are few.
	maxPipes, pipeSize = 4, 1 << 20
)

// A socket is one end of a TCP connection, in the runtime's poller.
type socket interface {
	io.ReadWriteCloser
	syscall.Conn
	SetReadDeadline(time.Time) error
	SetWriteDeadline(time.Time) error
}

func closeWrite(s socket) {
	_ = descriptor.Control(s, func(fd int) error { return unix.Shutdown(fd, unix.SHUT_WR) }) // the peer may have gone
}

// reset closes s so that its peer sees an error, and not an orderly end.
func reset(s socket) {
	resetOnClose(s)
	s.Close()
}

func resetOnClose(s socket) {
	_ = descriptor.Control(s, func(fd int) error {
		return unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
	})
}

// A writeError is a failure of a pump's destination, rather than of its source.
type writeError struct{ error }

// A pump moves bytes one way. It holds a buffer or a pipe only while they are on their way.
type pump struct {
	from, to socket
	moved    *atomic.Uint64
	first    func([]byte) // if not nil, sees the first bytes
	bulk     bool         // the last read was a large one, so the next is spliced
}

func (p *pump) Write(data []byte) (int, error) {
	n, err := p.to.Write(data)
	if p.moved.Add(uint64(n)); err != nil {
		return n, writeError{err}
	}
	return n, nil
}

// pass moves n bytes. If there are fewer, it returns [io.EOF].
func (p *pump) pass(n int64) error {
	raw, err := p.from.SyscallConn()
	for n > 0 && err == nil {
		var moved int
		if closed := raw.Read(func(fd uintptr) bool {
			moved, err = p.step(int(fd), int(min(n, pipeSize)))
			return err != unix.EAGAIN //nolint:errorlint // it is a bare number
		}); closed != nil {
			return closed
		}
		if n -= int64(moved); moved == 0 && err == nil {
			err = io.EOF
		}
	}
	return err
}

// step moves what has arrived, up to limit.
func (p *pump) step(from, limit int) (int, error) {
	if p.bulk {
		if through := takePipe(); through != nil {
			return p.splice(from, limit, through)
		}
	}
	buffer := takeBuffer()
	defer buffers.Put(buffer)
	n, err := unix.Read(from, buffer[:min(limit, bufferSize)])
	if err != nil || n == 0 {
		return 0, err
	}
	if p.first != nil {
		p.first(buffer[:n])
	}
	p.first, p.bulk = nil, n == bufferSize
	return p.Write(buffer[:n])
}

func (p *pump) splice(from, limit int, through *pipe) (int, error) {
	got, err := unix.Splice(from, nil, through[1], nil, limit, unix.SPLICE_F_NONBLOCK)
	n := int(got)
	if err != nil || n == 0 {
		through.release(true)
		if p.bulk = err != nil; !p.bulk { // splice also stops at urgent data, so only a read shows the end
			return p.step(from, limit)
		}
		return 0, err
	}
	p.bulk = n >= bufferSize
	left := n
	raw, _ := p.to.SyscallConn() // a closed one fails below
	closed := raw.Write(func(to uintptr) bool {
		for err = nil; left > 0 && err == nil; {
			if got, err = unix.Splice(through[0], nil, int(to), nil, left, unix.SPLICE_F_NONBLOCK); err == nil {
				left -= int(got)
				p.moved.Add(uint64(got))
			}
		}
		return !errors.Is(err, unix.EAGAIN)
	})
	if through.release(left == 0); left > 0 {
		return 0, writeError{errors.Join(closed, err)}
	}
	return n, nil
}

var buffers sync.Pool

func takeBuffer() *[bufferSize]byte {
	if buffer, ok := buffers.Get().(*[bufferSize]byte); ok {
		return buffer
	}
	return new([bufferSize]byte)
}

// A pipe is the two descriptors of one.
type pipe [2]int

var pipes struct {
	sync.Mutex
	idle []*pipe
	open int
}

// takePipe returns an empty pipe, or nil if there is none to be had.
func takePipe() *pipe {
	pipes.Lock()
	defer pipes.Unlock()
	if last := len(pipes.idle) - 1; last >= 0 {
		p := pipes.idle[last]
		pipes.idle = pipes.idle[:last]
		return p
	}
	if pipes.open == maxPipes {
		return nil
	}
	p := new(pipe)
	if unix.Pipe2(p[:], unix.O_CLOEXEC|unix.O_NONBLOCK) != nil {
		return nil
	}
	_, _ = unix.FcntlInt(uintptr(p[0]), unix.F_SETPIPE_SZ, pipeSize) // a small one is only slower
	pipes.open++
	return p
}

func (p *pipe) release(empty bool) {
	pipes.Lock()
	defer pipes.Unlock()
	if empty {
		pipes.idle = append(pipes.idle, p)
		return
	}
	unix.Close(p[0])
	unix.Close(p[1])
	pipes.open--
}
