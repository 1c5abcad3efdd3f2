package winpipe

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"unsafe"

	"golang.org/x/sys/windows"
)

// Size is how much a pipe buffers.
const Size = 64 << 10

var (
	peekNamedPipe          = windows.NewLazySystemDLL("kernel32.dll").NewProc("PeekNamedPipe")
	ntQueryInformationFile = windows.NewLazySystemDLL("ntdll.dll").NewProc("NtQueryInformationFile")
)

// Duplex returns the ends of a two-way pipe. Both are overlapped.
func Duplex() (near, far windows.Handle, err error) {
	return connect(windows.PIPE_ACCESS_DUPLEX, windows.GENERIC_READ|windows.GENERIC_WRITE, windows.FILE_FLAG_OVERLAPPED)
}

// Inbound returns an overlapped end to read, and an ordinary one for any program to write to.
func Inbound() (near, far windows.Handle, err error) {
	return connect(windows.PIPE_ACCESS_INBOUND, windows.GENERIC_WRITE|windows.FILE_READ_ATTRIBUTES, 0)
}

// connect takes the pipe's only instance itself, so that if it succeeds, no
// stranger is at either end.
func connect(direction, access, flags uint32) (near, far windows.Handle, err error) {
	name := windows.StringToUTF16Ptr(fmt.Sprintf(`\\.\pipe\contain-%016x%016x`, rand.Uint64(), rand.Uint64()))
	near, err = windows.CreateNamedPipe(name, direction|windows.FILE_FLAG_OVERLAPPED|windows.FILE_FLAG_FIRST_PIPE_INSTANCE,
		windows.PIPE_REJECT_REMOTE_CLIENTS, 1, Size, Size, 0, nil)
	if err != nil {
		return 0, 0, os.NewSyscallError("CreateNamedPipe", err)
	}
	if far, err = windows.CreateFile(name, access, 0, nil, windows.OPEN_EXISTING, flags, 0); err != nil {
		_ = windows.CloseHandle(near)
		return 0, 0, os.NewSyscallError("CreateFile", err)
	}
	return near, far, nil
}

// Buffered returns how many bytes can be read at once. Once there are none and
// the other end has gone, its error is [Broken].
func Buffered(pipe uintptr) (int, error) {
	var n uint32
	if ok, _, err := peekNamedPipe.Call(pipe, 0, 0, 0, uintptr(unsafe.Pointer(&n)), 0); ok == 0 {
		return 0, os.NewSyscallError("PeekNamedPipe", err)
	}
	return int(n), nil
}

// HungUp reports whether the other end has gone, even if something is still to
// be read. On a pipe that is not overlapped, it waits for any read in progress.
func HungUp(pipe uintptr) (bool, error) {
	const filePipeLocalInformation, connected = 24, 3
	var info struct {
		_     [8]uint32
		state uint32
		_     uint32
	}
	var block windows.IO_STATUS_BLOCK
	status, _, _ := ntQueryInformationFile.Call(pipe, uintptr(unsafe.Pointer(&block)),
		uintptr(unsafe.Pointer(&info)), unsafe.Sizeof(info), filePipeLocalInformation)
	if status == 0 {
		return info.state != connected, nil
	}
	if err := windows.NTStatus(status).Errno(); !Broken(err) {
		return false, os.NewSyscallError("NtQueryInformationFile", err)
	}
	return true, nil
}

// Broken reports whether err says that the other end of a pipe has gone.
func Broken(err error) bool {
	return errors.Is(err, windows.ERROR_BROKEN_PIPE) || errors.Is(err, windows.ERROR_NO_DATA) ||
		errors.Is(err, windows.ERROR_PIPE_NOT_CONNECTED)
}
