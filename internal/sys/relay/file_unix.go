//go:build unix

package relay

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// Pipe returns a pipe whose reading end suits [Copy], also after it has been sent
// to another process.
func Pipe() (r, w *os.File, err error) {
	if r, w, err = os.Pipe(); err != nil {
		return nil, nil, err
	}
	if r, err = Pollable(r); err != nil {
		w.Close()
		return nil, nil, err
	}
	return r, w, nil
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
