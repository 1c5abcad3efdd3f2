//go:build unix

package registry

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
)

const controlFile = "control"

// A listener is a Unix socket. Only its owner, and root, can reach it, because
// it lies in a private directory.
type listener struct {
	entry  Entry
	file   *os.File
	closed atomic.Bool
}

func listen(entry Entry) (*listener, error) {
	file, err := socket(entry, func(fd int, address syscall.Sockaddr) error {
		if err := syscall.Bind(fd, address); err != nil {
			return err
		}
		return syscall.Listen(fd, syscall.SOMAXCONN)
	})
	if err != nil {
		return nil, err
	}
	return &listener{entry: entry, file: file}, nil
}

func dial(entry Entry) (*os.File, error) { return socket(entry, syscall.Connect) }

func socket(entry Entry, attach func(fd int, address syscall.Sockaddr) error) (*os.File, error) {
	dir, err := entry.registry.root.Open(entry.dirName())
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	path, done, err := socketPath(shortPath(dir))
	if err != nil {
		return nil, fmt.Errorf("shorten the path of the control socket: %w", err)
	}
	defer done()
	address := &syscall.SockaddrUnix{Name: path}
	fd, err := private(func() (int, error) { return syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM, 0) })
	if err == nil {
		if err = attach(fd, address); err != nil {
			syscall.Close(fd)
		}
	}
	if err != nil {
		return nil, &os.PathError{Op: "socket", Path: dir.Name() + "/" + controlFile, Err: err}
	}
	return os.NewFile(uintptr(fd), controlFile), nil
}

// private makes a new descriptor non-blocking, and keeps it from children.
func private(create func() (int, error)) (int, error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := create()
	if err != nil {
		return -1, err
	}
	syscall.CloseOnExec(fd)
	if err := syscall.SetNonblock(fd, true); err != nil {
		syscall.Close(fd)
		return -1, err
	}
	return fd, nil
}

// accept returns [os.ErrClosed] once the listener has been closed.
func (l *listener) accept() (connection, error) {
	var fd int
	var acceptErr error
	raw, err := l.file.SyscallConn()
	if err == nil {
		err = raw.Read(func(socket uintptr) bool {
			fd, acceptErr = private(func() (int, error) {
				fd, _, err := syscall.Accept(int(socket))
				return fd, err
			})
			return !errors.Is(acceptErr, syscall.EAGAIN)
		})
	}
	if err != nil && l.closed.Load() {
		return nil, os.ErrClosed
	}
	if err := errors.Join(err, acceptErr); err != nil {
		return nil, err
	}
	return gated{os.NewFile(uintptr(fd), controlFile)}, nil
}

// gate lets one client's system call run at a time. On a busy machine each call
// in progress takes a thread, and a supervisor may be unable to get more.
var gate sync.Mutex

// A gated is a socket whose calls pass through the gate, and wait outside it.
type gated struct{ connection }

func (g gated) Read(p []byte) (int, error) {
	n, err := g.call(syscall.RawConn.Read, syscall.Read, p)
	if n == 0 && err == nil {
		return 0, io.EOF
	}
	return n, err
}

func (g gated) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		var n int
		n, err = g.call(syscall.RawConn.Write, syscall.Write, p[written:])
		written += n
	}
	return written, err
}

func (g gated) call(await func(syscall.RawConn, func(uintptr) bool) error, call func(int, []byte) (int, error), p []byte) (n int, err error) {
	raw, _ := g.SyscallConn() // fails only for nil
	closed := await(raw, func(fd uintptr) bool {
		gate.Lock()
		defer gate.Unlock()
		n, err = call(int(fd), p)
		return !errors.Is(err, syscall.EAGAIN)
	})
	return max(n, 0), cmp.Or(closed, err)
}

func (l *listener) close() {
	l.closed.Store(true)
	l.file.Close()
	_ = l.entry.registry.root.Remove(l.entry.dirName() + separator + controlFile) // it may have gone with its entry
}
