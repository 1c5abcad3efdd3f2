package supervisor

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// setTitle replaces the "exe" that process lists would show. It needs the main thread.
func setTitle() {
	title := []byte("contain-super\x00")
	_, _, _ = unix.RawSyscall(unix.SYS_PRCTL, unix.PR_SET_NAME, uintptr(unsafe.Pointer(&title[0])), 0)
}
