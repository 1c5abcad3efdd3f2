package helper

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// SetTitle replaces the "exe" that process lists would show. It needs the main
// thread, and the kernel keeps 15 bytes.
func SetTitle(title string) {
	text := []byte(title + "\x00")
	_, _, _ = unix.RawSyscall(unix.SYS_PRCTL, unix.PR_SET_NAME, uintptr(unsafe.Pointer(&text[0])), 0)
}
