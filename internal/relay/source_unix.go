//go:build unix

package relay

import (
	"errors"
	"io"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// drainBudget is more than a pipe or a terminal buffers. It bounds the draining
// of one to which a stranger keeps writing.
const drainBudget = 1 << 20

// A source reads a file until drain is called and nothing more is buffered.
type source struct {
	file     *os.File
	raw      syscall.RawConn
	draining bool
	budget   int
}

// newSource needs a file that takes deadlines, such as one from [Pollable].
func newSource(file *os.File) *source {
	raw, _ := file.SyscallConn() // fails only for nil
	return &source{file: file, raw: raw, budget: drainBudget}
}

// drain may be called beside Read.
func (s *source) drain() { _ = s.file.SetReadDeadline(time.Unix(1, 0)) } // it may have ended already

func (s *source) Read(p []byte) (n int, err error) {
	if !s.draining {
		n, err = s.file.Read(p)
		s.draining = errors.Is(err, os.ErrDeadlineExceeded)
	}
	if s.draining {
		n, err = s.readBuffered(p)
	}
	if errors.Is(err, unix.EIO) { // how a terminal says that its last user has gone
		return 0, io.EOF
	}
	return n, err
}

func (s *source) readBuffered(p []byte) (n int, err error) {
	if s.budget <= 0 {
		return 0, io.EOF
	}
	if closed := s.raw.Control(func(fd uintptr) { n, err = unix.Read(int(fd), p) }); closed != nil {
		return 0, closed
	}
	if n == 0 || errors.Is(err, unix.EAGAIN) {
		return 0, io.EOF
	}
	s.budget -= n
	return max(n, 0), err
}

func (s *source) grow(size int) {
	_ = s.raw.Control(func(fd uintptr) { growPipe(fd, size) }) // only a matter of speed
}

// Duplicate returns a second handle to file, which its owner may then close. A
// broken pipe is an error on it, where on standard output it would be fatal.
func Duplicate(file *os.File) (*os.File, error) { return duplicate(file, false) }

// Pollable closes file, which must be the caller's alone, and returns a handle
// to the same stream whose reads can be interrupted.
func Pollable(file *os.File) (*os.File, error) {
	defer file.Close()
	return duplicate(file, true)
}

func duplicate(file *os.File, nonblocking bool) (*os.File, error) {
	raw, err := file.SyscallConn()
	if err != nil {
		return nil, err
	}
	var copied int
	if closed := raw.Control(func(fd uintptr) { copied, err = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 3) }); closed != nil {
		return nil, &os.PathError{Op: "dup", Path: file.Name(), Err: os.ErrClosed}
	}
	if err != nil {
		return nil, &os.PathError{Op: "dup", Path: file.Name(), Err: err}
	}
	if nonblocking {
		_ = unix.SetNonblock(copied, true) // cannot fail on an open descriptor
	}
	return os.NewFile(uintptr(copied), file.Name()), nil
}

// BrokenPipe reports whether err says that the other end of a pipe was closed.
func BrokenPipe(err error) bool { return errors.Is(err, unix.EPIPE) }
