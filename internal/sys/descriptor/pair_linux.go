package descriptor

import (
	"os"
	"syscall"
)

// SocketPair returns two connected Unix sockets of that kind, which close on exec.
func SocketPair(kind int) ([2]int, error) {
	pair, err := syscall.Socketpair(syscall.AF_UNIX, kind|syscall.SOCK_CLOEXEC, 0)
	return pair, os.NewSyscallError("socketpair", err)
}
