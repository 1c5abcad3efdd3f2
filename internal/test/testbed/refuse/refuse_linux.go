// Package refuse takes system calls away from a test, as an old kernel or a
// container's seccomp filter would.
package refuse

import (
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"
)

var numbers = map[string]uint32{
	"clone3":            unix.SYS_CLONE3,
	"pidfd_open":        unix.SYS_PIDFD_OPEN,
	"pidfd_send_signal": unix.SYS_PIDFD_SEND_SIGNAL,
	"mkdirat":           unix.SYS_MKDIRAT,
}

// seccompFlags gives EINVAL for a seccomp call with any flag but TSYNC, as gVisor does.
func seccompFlags() []unix.SockFilter {
	const load, secondArgument = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, 24
	return []unix.SockFilter{
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_SECCOMP, Jf: 4},
		{Code: load, K: secondArgument},
		{Code: unix.BPF_JMP | unix.BPF_JSET | unix.BPF_K, K: ^uint32(unix.SECCOMP_FILTER_FLAG_TSYNC), Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EINVAL)},
		{Code: load},
	}
}

// netfilter refuses that protocol of netlink, as a kernel without it does.
func netfilter() []unix.SockFilter {
	const load, thirdArgument = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, 32
	return []unix.SockFilter{
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_SOCKET, Jf: 4},
		{Code: load, K: thirdArgument},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.NETLINK_NETFILTER, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPROTONOSUPPORT)},
		{Code: load},
	}
}

// Calls makes the named system calls fail with ENOSYS on this thread, which the
// caller must have locked for good, and in the processes that it starts.
func Calls(names ...string) error {
	filter := []unix.SockFilter{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}} // the call's number
	for _, name := range names {
		if name == "seccomp-flags" {
			filter = append(filter, seccompFlags()...)
			continue
		}
		if name == "netfilter" {
			filter = append(filter, netfilter()...)
			continue
		}
		number, ok := numbers[name]
		if !ok {
			return fmt.Errorf("unknown system call %q", name)
		}
		filter = append(filter,
			unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: number, Jf: 1},
			unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)})
	}
	filter = append(filter, unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW})
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return errno
	}
	return nil
}
