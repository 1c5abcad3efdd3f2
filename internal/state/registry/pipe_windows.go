package registry

import (
	"errors"
	"os"
	"runtime"
	"sync"
	"unsafe"

	"golang.org/x/sys/windows"
)

func pipeName(entry Entry) string { return `\\.\pipe\contain-` + entry.ID }

// A listener is a named pipe that only its user can open.
type listener struct {
	name string

	mu     sync.Mutex
	next   windows.Handle // the instance to which the next client connects
	closed bool
}

func listen(entry Entry) (*listener, error) {
	l := &listener{name: pipeName(entry)}
	var err error
	if l.next, err = l.instance(windows.FILE_FLAG_FIRST_PIPE_INSTANCE); err != nil {
		return nil, err
	}
	return l, nil
}

func (l *listener) instance(flags uint32) (windows.Handle, error) {
	user, err := currentUser()
	if err != nil {
		return 0, err
	}
	descriptor, err := windows.SecurityDescriptorFromString("O:" + user.String() + "D:P(A;;GA;;;" + user.String() + ")")
	if err != nil {
		return 0, err
	}
	const bufferSize = 64 << 10
	attributes := windows.SecurityAttributes{SecurityDescriptor: descriptor}
	attributes.Length = uint32(unsafe.Sizeof(attributes))
	pipe, err := windows.CreateNamedPipe(windows.StringToUTF16Ptr(l.name),
		flags|windows.PIPE_ACCESS_DUPLEX|windows.FILE_FLAG_OVERLAPPED, windows.PIPE_REJECT_REMOTE_CLIENTS,
		windows.PIPE_UNLIMITED_INSTANCES, bufferSize, bufferSize, 0, &attributes)
	if err != nil {
		return 0, &os.PathError{Op: "create pipe", Path: l.name, Err: err}
	}
	return pipe, nil
}

// accept returns [os.ErrClosed] once the listener has been closed.
func (l *listener) accept() (connection, error) {
	event, err := windows.CreateEvent(nil, 1, 0, nil)
	if err != nil {
		return nil, err
	}
	defer windows.CloseHandle(event) //nolint:errcheck // it is open
	overlapped := &windows.Overlapped{HEvent: event}
	var pin runtime.Pinner // the kernel writes to it after the call has returned
	pin.Pin(overlapped)
	defer pin.Unpin()

	l.mu.Lock()
	defer l.mu.Unlock()
	// A failure to connect shows as an error when the pipe is read.
	if !l.closed && errors.Is(windows.ConnectNamedPipe(l.next, overlapped), windows.ERROR_IO_PENDING) {
		l.mu.Unlock()
		_, _ = windows.WaitForSingleObject(event, windows.INFINITE) // closing the pipe ends the wait too
		l.mu.Lock()
	}
	if l.closed {
		return nil, os.ErrClosed
	}
	next, err := l.instance(0)
	if err != nil {
		return nil, err
	}
	conn := os.NewFile(uintptr(l.next), l.name)
	l.next = next
	return conn, nil
}

func (l *listener) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	_ = windows.CancelIoEx(l.next, nil)
	_ = windows.CloseHandle(l.next)
}

func dial(entry Entry) (*os.File, error) {
	name := pipeName(entry)
	pipe, err := windows.CreateFile(windows.StringToUTF16Ptr(name), windows.GENERIC_READ|windows.GENERIC_WRITE, 0, nil,
		windows.OPEN_EXISTING, windows.FILE_FLAG_OVERLAPPED|windows.SECURITY_SQOS_PRESENT|windows.SECURITY_ANONYMOUS, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open pipe", Path: name, Err: err}
	}
	// Anyone may take the name of a pipe whose server has gone.
	descriptor, err := windows.GetSecurityInfo(pipe, windows.SE_KERNEL_OBJECT, windows.OWNER_SECURITY_INFORMATION)
	if err != nil || !ours(descriptor) {
		_ = windows.CloseHandle(pipe)
		return nil, &os.PathError{Op: "open pipe", Path: name, Err: errors.New("it belongs to another user")}
	}
	return os.NewFile(uintptr(pipe), name), nil
}
