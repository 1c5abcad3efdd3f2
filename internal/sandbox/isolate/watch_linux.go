//go:build amd64 || arm64 || riscv64 || loong64

package isolate

import (
	"os"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/wire"
)

// showCalls adds a filter that shows calls to a watcher. A refusal by any other
// filter comes first, and the kernel judges what goes on, so the watcher can open nothing.
func showCalls(w *wire.Watched) error {
	if w == nil {
		return nil
	}
	defer w.Socket.Close()
	program := slices.Concat(load(archField), unless(nativeArch(), allow()), load(callField))
	for _, call := range w.Calls {
		block := verdict(unix.SECCOMP_RET_USER_NOTIF)
		if call.SkipFlags != 0 {
			block = slices.Concat(load(argument(call.FlagsArg)), whenAny(call.SkipFlags, allow()), block)
		}
		program = append(program, when(block, call.Number)...)
	}
	program = append(program, allow()...)
	filter := unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]}
	install := func(flags uintptr) (uintptr, unix.Errno) {
		flags |= unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW
		fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&filter)))
		return fd, errno
	}
	listener, errno := install(unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV) // so that few signals interrupt a call
	if errno == unix.EINVAL {                                               // before Linux 5.19
		listener, errno = install(0)
	}
	if errno != 0 {
		return failure("cannot watch for refusals: seccomp", errno)
	}
	defer unix.Close(int(listener))
	return os.NewSyscallError("sendmsg", unix.Sendmsg(int(w.Socket.Fd()), []byte{0}, unix.UnixRights(int(listener)), nil, unix.MSG_NOSIGNAL))
}
