package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"golang.org/x/sys/windows"

	"github.com/contain/contain/internal/sys/winpipe"
)

// handleSize is the width of the handles that follow a frame, one for each file.
const handleSize = 8

// A link is a two-way pipe. It carries a file as the number of a handle that
// the sender has duplicated into the receiver.
type link struct {
	*os.File
	out  *os.File       // the same pipe, for writing
	peer windows.Handle // the supervisor's process; only a host sends files
}

func newLink(pipe windows.Handle) *link {
	file := os.NewFile(uintptr(pipe), "lease")
	return &link{File: file, out: writerFor(pipe, file)}
}

func (l *link) Close() error {
	defer l.out.Close()
	return l.File.Close()
}

// New makes a lease, and has spawn start a supervisor with the far end as its
// standard input. The process handle must stay open while the lease is in use.
func New(spawn func(far windows.Handle) (process windows.Handle, err error)) (*Host, error) {
	near, far, err := winpipe.Duplex()
	if err != nil {
		return nil, err
	}
	// The far end is never an os.File here, which would tie it to this process's poller.
	defer windows.CloseHandle(far) //nolint:errcheck // it is open
	l := newLink(near)
	if l.peer, err = spawn(far); err != nil {
		l.Close()
		return nil, err
	}
	return &Host{link: l}, nil
}

// Inherit returns a helper's end, and closes standard input. Close can always interrupt it.
func Inherit[Out, In Message](bool) (*Conn[Out, In], error) {
	stdin, self := windows.Handle(syscall.Stdin), windows.CurrentProcess()
	if kind, _ := windows.GetFileType(stdin); kind != windows.FILE_TYPE_PIPE {
		return nil, errors.New("standard input is not a lease")
	}
	// The os package never polls standard input under its own number.
	var copied windows.Handle
	if err := windows.DuplicateHandle(self, stdin, self, &copied, 0, false, windows.DUPLICATE_SAME_ACCESS); err != nil {
		return nil, os.NewSyscallError("DuplicateHandle", err)
	}
	os.Stdin.Close()
	syscall.Stdin = syscall.InvalidHandle // the number will be used again
	return &Conn[Out, In]{link: newLink(copied)}, nil
}

func (l *link) write(frame []byte, files []*os.File) error {
	for _, file := range files {
		handle, err := l.give(file)
		if err != nil {
			return err // those given so far are closed when the supervisor exits
		}
		frame = binary.LittleEndian.AppendUint64(frame, uint64(handle))
	}
	_, err := l.out.Write(frame)
	return err
}

// give returns the peer's handle to file, or 0 for a standard stream that this process lacks.
func (l *link) give(file *os.File) (given windows.Handle, err error) {
	switch handle := windows.Handle(file.Fd()); handle { // as in os/exec, this takes it from the poller
	case 0:
		return 0, nil
	case windows.InvalidHandle: // which would mean this process
		return 0, &os.PathError{Op: "pass", Path: file.Name(), Err: os.ErrClosed}
	default:
		err = windows.DuplicateHandle(windows.CurrentProcess(), handle, l.peer, &given, 0, false, windows.DUPLICATE_SAME_ACCESS)
	}
	if err == nil {
		return given, nil
	}
	var code uint32
	if windows.GetExitCodeProcess(l.peer, &code) == nil && code != uint32(windows.STATUS_PENDING) {
		err = windows.ERROR_BROKEN_PIPE
	}
	return 0, &os.PathError{Op: "pass", Path: file.Name(), Err: err}
}

func (l *link) takeFiles(count int) ([]*os.File, error) {
	if count > 0 && l.peer != 0 {
		return nil, fmt.Errorf("%w: a supervisor cannot send files", ErrProtocol)
	}
	numbers := make([]byte, count*handleSize)
	if _, err := io.ReadFull(l, numbers); err != nil {
		return nil, err
	}
	files := make([]*os.File, count)
	for i := range files {
		files[i] = adopt(syscall.Handle(binary.LittleEndian.Uint64(numbers[i*handleSize:])))
	}
	return files, nil
}

// adopt returns nil, which the decoder refuses, if it fails.
func adopt(handle syscall.Handle) *os.File {
	if handle == 0 {
		null, _ := os.OpenFile(os.DevNull, os.O_RDWR, 0)
		return null
	}
	// os.NewFile asks a pipe whether it is overlapped, which waits for any read in
	// progress, and if so ties it to this process's poller, so that the workload
	// cannot tie it to its own. It spares only the handle in syscall.Stdin.
	if kind, _ := syscall.GetFileType(handle); kind == syscall.FILE_TYPE_PIPE {
		defer func(stdin syscall.Handle) { syscall.Stdin = stdin }(syscall.Stdin)
		syscall.Stdin = handle
	}
	return os.NewFile(uintptr(handle), "inherited")
}

// Broken reports whether a Send failed because the other end has gone.
func Broken(err error) bool { return winpipe.Broken(err) }

// quiet reports whether the other end is still there, and has sent nothing.
func (l *link) quiet() (ok bool) {
	raw, _ := l.SyscallConn() // fails only for nil
	_ = raw.Control(func(pipe uintptr) {
		n, err := winpipe.Buffered(pipe)
		ok = n == 0 && err == nil
	})
	return ok
}
