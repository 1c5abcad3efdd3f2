package gateway

import (
	"cmp"
	"errors"
	"io"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sys/serial"
)

const (
	bufferSize = 32 << 10
	// A pipe counts towards a limit for all of the user's, so there are few.
	maxPipes, pipeSize = 4, 1 << 20
)

// A writeError is a failure of a pump's destination, rather than of its source.
type writeError struct{ error }

// A pump moves bytes one way. It holds a buffer or a pipe only while they are on their way.
type pump struct {
	from, to *side
	moved    *atomic.Uint64 // the count in the report
	first    func([]byte)   // if not nil, sees the first bytes
	admit    func() error   // if not nil, comes before each write, and can refuse it
	bulk     bool           // the last read was a large one, so the next is spliced
	backedUp bool           // much was still unread when the source's connection was over

	written atomic.Int64
	held    atomic.Int64 // read, and not written

	done chan struct{} // closed when it has stopped
	err  error         // why; set before that
}

// end passes on an orderly end. Any other waits until the bytes before it have arrived.
func (p *pump) end(err error) {
	if p.err = err; errors.Is(err, io.EOF) && !p.from.endedInOrder() {
		p.err = unix.ECONNRESET
	} else if errors.Is(err, io.EOF) {
		closeWrite(p.to)
	}
	close(p.done)
}

func (p *pump) endedInOrder() bool { return serial.Closed(p.done) && errors.Is(p.err, io.EOF) }

// failed reports whether the destination has refused bytes.
func (p *pump) failed() bool { return serial.Closed(p.done) && errors.As(p.err, new(writeError)) }

// queued is [side.queued] of the destination, less the FIN, which counts as a byte.
func (p *pump) queued(queue uint) int64 {
	if p.endedInOrder() {
		return max(p.to.queued(queue)-1, 0)
	}
	return p.to.queued(queue)
}

// undelivered counts the bytes that the gateway has acknowledged, and their destination has not.
func (p *pump) undelivered() int64 {
	return p.from.queued(unix.SIOCINQ) + p.held.Load() + p.queued(unix.SIOCOUTQ)
}

// arrived reports whether the source has no more, and the destination has it all.
func (p *pump) arrived() bool { return serial.Closed(p.done) && p.undelivered() == 0 }

// send has write pass on n bytes, and keeps the counts.
func (p *pump) send(n int, write func() error) (err error) {
	p.held.Store(int64(n))
	p.to.writing.Lock()
	defer p.to.writing.Unlock()
	if p.admit != nil {
		err = p.admit()
	}
	if err == nil {
		err = write()
		p.to.wasReset = p.to.wasReset || (err != nil && !errors.Is(err, unix.EPIPE)) // which follows an orderly end
	}
	if err != nil {
		return writeError{err}
	}
	return nil
}

func (p *pump) count(n int) {
	p.moved.Add(uint64(n))
	p.written.Add(int64(n))
	p.held.Add(int64(-n))
}

func (p *pump) Write(data []byte) (n int, err error) {
	err = p.send(len(data), func() error {
		n, err = p.to.Write(data)
		p.count(n)
		return err
	})
	return n, err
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
		p.backedUp = p.backedUp || (p.from.over() && p.from.queued(unix.SIOCINQ) >= bufferSize)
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
	err = p.send(n, func() error {
		raw, _ := p.to.SyscallConn() // a closed one fails below
		closed := raw.Write(func(to uintptr) bool {
			for err = nil; left > 0 && err == nil; {
				if got, err = unix.Splice(through[0], nil, int(to), nil, left, unix.SPLICE_F_NONBLOCK); err == nil {
					left -= int(got)
					p.count(int(got))
				}
			}
			return !errors.Is(err, unix.EAGAIN)
		})
		return cmp.Or(closed, err)
	})
	through.release(left == 0)
	return n - left, err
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
