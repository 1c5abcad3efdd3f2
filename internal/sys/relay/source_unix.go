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

// A source reads a file. After drain it returns errDrained where it would block.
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

// resume undoes drain, between Reads.
func (s *source) resume() {
	s.draining, s.budget = false, drainBudget
	_ = s.file.SetReadDeadline(time.Time{})
}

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
		return 0, errDrained
	}
	if closed := s.raw.Control(func(fd uintptr) { n, err = unix.Read(int(fd), p) }); closed != nil {
		return 0, closed
	}
	switch {
	case errors.Is(err, unix.EAGAIN):
		return 0, errDrained
	case n == 0:
		return 0, io.EOF
	}
	s.budget -= n
	return max(n, 0), err
}

func (s *source) grow(size int) {
	_ = s.raw.Control(func(fd uintptr) { growPipe(fd, size) }) // only a matter of speed
}
