package helper

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// Executable returns a path to the running program. Unlike that of
// [os.Executable], it still names this program after an upgrade or a removal.
func Executable() (string, error) { return self, nil }

const self = "/proc/self/exe"

func privileged() bool {
	const atSecure = 23
	vector, _ := unix.Auxv()
	for _, entry := range vector {
		if entry[0] == atSecure {
			return entry[1] != 0
		}
	}
	return unix.Getuid() != unix.Geteuid() || unix.Getgid() != unix.Getegid()
}

func neededToLoad(name string) bool { return name == "LD_LIBRARY_PATH" }

// SetTitle replaces the "exe" that process lists would show. It needs the main
// thread, and the kernel keeps 15 bytes.
func SetTitle(title string) {
	text := []byte(title + "\x00")
	_, _, _ = unix.RawSyscall(unix.SYS_PRCTL, unix.PR_SET_NAME, uintptr(unsafe.Pointer(&text[0])), 0)
}
