package relay

import (
	"errors"
	"io"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/windows"

	"github.com/contain/contain/internal/sys/winpipe"
)

// drainBudget is more than a pipe buffers. It bounds the draining of one to
// which a stranger keeps writing.
const drainBudget = 1 << 20

// A source reads a pipe. After drain it returns errDrained where it would block.
//
// It does without the runtime's poller: a pipe can be tied to only one, and this
// pipe may pass to another process.
type source struct {
	raw    syscall.RawConn
	budget int

	mu       sync.Mutex
	draining bool
	reading  *windows.Overlapped // in progress
}

// newSource needs a file from [Pipe].
func newSource(file *os.File) *source {
	raw, _ := file.SyscallConn() // fails only for nil
	return &source{raw: raw, budget: drainBudget}
}

// drain may be called beside Read.
func (s *source) drain() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.draining = true
	if s.reading != nil { // it may have just completed
		_ = s.raw.Control(func(pipe uintptr) { _ = windows.CancelIoEx(windows.Handle(pipe), s.reading) })
	}
}

// resume undoes drain, between Reads.
func (s *source) resume() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.draining, s.budget = false, drainBudget
}

func (s *source) Read(p []byte) (n int, err error) {
	closed := s.raw.Control(func(pipe uintptr) {
		// A write of no bytes completes a read, and is not the end.
		for n == 0 && (err == nil || errors.Is(err, windows.ERROR_OPERATION_ABORTED)) {
			n, err = s.read(windows.Handle(pipe), p)
		}
	})
	switch {
	case closed != nil:
		return 0, closed
	case n > 0:
		return n, nil
	case winpipe.Broken(err):
		return 0, io.EOF
	}
	return 0, err
}

func (s *source) read(pipe windows.Handle, p []byte) (int, error) {
	done, err := windows.CreateEvent(nil, 1, 0, nil)
	if err != nil {
		return 0, os.NewSyscallError("CreateEvent", err)
	}
	defer windows.CloseHandle(done) //nolint:errcheck // it is open

	operation := &windows.Overlapped{HEvent: done | 1} // the low bit keeps it from any poller
	if err := s.begin(pipe, p, operation); err != nil {
		return 0, err
	}
	var n uint32
	err = windows.GetOverlappedResult(pipe, operation, &n, true)

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.reading = nil; s.draining {
		s.budget -= int(n)
	}
	return int(n), err
}

// begin starts a read under the lock, so that drain either precedes or cancels it.
func (s *source) begin(pipe windows.Handle, p []byte, operation *windows.Overlapped) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.draining {
		if buffered, err := winpipe.Buffered(uintptr(pipe)); err != nil {
			return err
		} else if buffered == 0 || s.budget <= 0 {
			return errDrained
		}
	}
	var ignored uint32 // the race detector's part of ReadFile reads it
	if err := windows.ReadFile(pipe, p, &ignored, operation); err != nil && !errors.Is(err, windows.ERROR_IO_PENDING) {
		return err
	}
	s.reading = operation
	return nil
}

// grow does nothing: a pipe's size is fixed when it is made.
func (*source) grow(int) {}
