//go:build unix

package wire

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// filesPerCall is under every system's limit for one SCM_RIGHTS message.
const filesPerCall = 128

// A link is a Unix socket that carries bytes and files.
type link struct {
	*os.File
	raw      syscall.RawConn
	control  []byte
	received []*os.File
}

// Open returns the connection over a socket, whose other end is a helper's
// standard input. Only a non-blocking one can be interrupted by Close.
func Open[Out, In Message](fd int, nonblocking bool) *Conn[Out, In] {
	return &Conn[Out, In]{link: newLink(fd, nonblocking)}
}

// Inherit returns a helper's end, and leaves standard input harmless.
func Inherit[Out, In Message](nonblocking bool) (*Conn[Out, In], error) {
	if _, err := unix.Getsockname(0); err != nil {
		return nil, errors.New("standard input is not a lease")
	}
	fd, err := unix.FcntlInt(0, unix.F_DUPFD_CLOEXEC, 0)
	if err == nil {
		err = unix.Dup2(1, 0) // the null device
	}
	if err != nil {
		return nil, os.NewSyscallError("dup", err)
	}
	return Open[Out, In](fd, nonblocking), nil
}

func newLink(fd int, nonblocking bool) *link {
	// Neither call can fail on an open descriptor.
	_ = unix.SetNonblock(fd, nonblocking)
	file := os.NewFile(uintptr(fd), "lease")
	raw, _ := file.SyscallConn()
	return &link{File: file, raw: raw, control: make([]byte, unix.CmsgSpace(4*filesPerCall))}
}

func (l *link) write(frame []byte, files []*os.File) error {
	defer runtime.KeepAlive(files)
	fds := make([]int, len(files))
	for i, file := range files {
		fds[i] = int(file.Fd()) // as os/exec does, this undoes the os package's non-blocking mode
	}
	// Each batch of files needs a byte to ride on, and each file has put one in the frame.
	for len(frame) > 0 {
		data, batch := frame, fds[:min(len(fds), filesPerCall)]
		if len(batch) < len(fds) {
			data = frame[:1]
		}
		n, err := l.send(data, batch)
		if err != nil {
			return err
		}
		frame, fds = frame[n:], fds[len(batch):]
	}
	return nil
}

func (l *link) send(data []byte, fds []int) (n int, err error) {
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	if closed := l.raw.Write(func(fd uintptr) bool {
		n, err = unix.SendmsgN(int(fd), data, rights, nil, sendFlags)
		return !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EMSGSIZE) // macOS: no room for the files yet
	}); closed != nil {
		return 0, closed
	}
	return n, os.NewSyscallError("sendmsg", err)
}

// Read keeps the files that come with the bytes for takeFiles.
func (l *link) Read(p []byte) (n int, err error) {
	if closed := l.raw.Read(func(fd uintptr) bool {
		var fds []int
		n, fds, err = receive(int(fd), p, l.control)
		for _, fd := range fds {
			l.received = append(l.received, os.NewFile(uintptr(fd), "inherited"))
		}
		return !errors.Is(err, unix.EAGAIN)
	}); closed != nil {
		return 0, closed
	}
	switch {
	case err != nil:
		return 0, os.NewSyscallError("recvmsg", err)
	case n == 0:
		return 0, io.EOF
	}
	return n, nil
}

func (l *link) takeFiles(count int) ([]*os.File, error) {
	files := l.received
	l.received = nil
	if len(files) != count { // the kernel drops those for which there is no room
		closeAll(files)
		return nil, fmt.Errorf("%w: received %d of %d files: %w", ErrProtocol, len(files), count, unix.EMFILE)
	}
	return files, nil
}

// Broken reports whether err says that the other end went without reading all that was sent.
func Broken(err error) bool {
	return errors.Is(err, unix.EPIPE) || errors.Is(err, unix.ECONNRESET) || errors.Is(err, unix.ENOTCONN)
}

// quiet reports whether the other end is still there, and has sent nothing.
func (l *link) quiet() (ok bool) {
	_ = l.raw.Control(func(fd uintptr) {
		_, _, err := unix.Recvfrom(int(fd), make([]byte, 1), unix.MSG_PEEK)
		ok = errors.Is(err, unix.EAGAIN)
	})
	return ok
}
