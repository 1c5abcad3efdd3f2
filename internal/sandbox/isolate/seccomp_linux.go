//go:build amd64 || arm64 || riscv64 || loong64

package isolate

import (
	"errors"
	"os"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// CheckSeccomp reports why a [wire.Filter] cannot be installed, if it cannot.
func CheckSeccomp() error {
	// A kernel that takes filters gets as far as finding this one missing.
	if err := unix.Prctl(unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, 0, 0, 0); !errors.Is(err, unix.EFAULT) {
		return errors.New("the kernel does not accept seccomp filters")
	}
	return nil
}

func (f filter) install(namespaces bool) error {
	code := f.program(namespaces)
	program := unix.SockFprog{Len: uint16(len(code)), Filter: &code[0]}
	// Without SPEC_ALLOW, kernels before 5.16 slow the workload down to guard it from itself.
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW, uintptr(unsafe.Pointer(&program)))
	if errno == unix.EINVAL { // gVisor knows no such flag
		_, _, errno = unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program)))
	}
	if errno != 0 {
		return os.NewSyscallError("seccomp", errno)
	}
	return nil
}

// program returns the filter. Calls that need a capability are not in it: the
// workload has none, and cannot make a user namespace in which to get some.
func (f filter) program(namespaces bool) code {
	const x32 = 1 << 30 // marks a second set of call numbers on amd64
	program := slices.Concat(
		load(archField), unless(nativeArch(), verdict(unix.SECCOMP_RET_KILL_PROCESS)),
		load(callField), whenAny(x32, refuse(unix.ENOSYS)),

		// These hide their arguments from the filter: clone3 can name another
		// cgroup, and io_uring makes sockets. Callers fall back on ENOSYS.
		when(refuse(unix.ENOSYS), unix.SYS_CLONE3, unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER),
		// These reach the caller's keys, or state that the whole machine shares.
		when(refuse(unix.EPERM), unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY,
			unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD, unix.SYS_SYSLOG, unix.SYS_SETNS),
		when(slices.Concat(load(argument(0)), whenAny(unix.CLONE_NEWUSER, refuse(unix.EPERM)), allow()), unix.SYS_CLONE, unix.SYS_UNSHARE),
		when(slices.Concat(load(argument(1)), when(refuse(unix.EPERM), unix.TIOCSTI, unix.TIOCLINUX), allow()), unix.SYS_IOCTL),
		when(f.socket(), unix.SYS_SOCKET),
		when(f.socketpair(), unix.SYS_SOCKETPAIR),
	)
	if f.Connect {
		program = append(program, when(refuse(unix.EACCES), unix.SYS_CONNECT)...)
	}
	if !namespaces {
		program = slices.Concat(program,
			when(refuse(unix.EPERM), unix.SYS_SHMGET, unix.SYS_SHMAT, unix.SYS_SHMCTL,
				unix.SYS_SEMGET, unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP, unix.SYS_SEMCTL,
				unix.SYS_MSGGET, unix.SYS_MSGSND, unix.SYS_MSGRCV, unix.SYS_MSGCTL, unix.SYS_MQ_OPEN, unix.SYS_MQ_UNLINK),
			// A CPU limit set on an outsider is a signal by another name.
			when(slices.Concat(
				load(argument(0)), when(allow(), 0),
				load(argument(2)), unless(0, refuse(unix.EPERM)),
				load(argument(2)+4), unless(0, refuse(unix.EPERM)), allow(),
			), unix.SYS_PRLIMIT64),
		)
	}
	return append(program, allow()...)
}

// socket admits only the families that a network namespace confines; vsock, for one, it does not.
func (f filter) socket() code {
	local, internet := f.socketpair(), allow()
	if f.UnixSockets {
		local = refuse(unix.EACCES)
	}
	if f.Internet {
		internet = refuse(unix.EACCES)
	}
	interfaces := slices.Concat(load(argument(2)), when(allow(), unix.NETLINK_ROUTE), refuse(unix.EPROTONOSUPPORT))
	return slices.Concat(load(argument(0)),
		when(local, unix.AF_UNIX), when(internet, unix.AF_INET, unix.AF_INET6), when(interfaces, unix.AF_NETLINK),
		refuse(unix.EAFNOSUPPORT))
}

// socketpair refuses datagram sockets where addresses are refused: even one of a
// pair can send to any address.
func (f filter) socketpair() code {
	const typeMask = 0xf
	check := slices.Concat(load(argument(0)), unless(unix.AF_UNIX, refuse(unix.EAFNOSUPPORT)))
	if !f.UnixSockets && !f.Connect {
		return append(check, allow()...)
	}
	return slices.Concat(check, load(argument(1)), code{{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: typeMask}},
		when(allow(), unix.SOCK_STREAM, unix.SOCK_SEQPACKET), refuse(unix.EACCES))
}

func nativeArch() uint32 {
	switch runtime.GOARCH {
	case "arm64":
		return unix.AUDIT_ARCH_AARCH64
	case "riscv64":
		return unix.AUDIT_ARCH_RISCV64
	case "loong64":
		return unix.AUDIT_ARCH_LOONGARCH64
	}
	return unix.AUDIT_ARCH_X86_64
}

// code is classic BPF. Each block given to when, whenAny or unless ends in a
// verdict, so the code after it still sees the value that was tested.
type code []unix.SockFilter

// Offsets in struct seccomp_data.
const callField, archField = 0, 4

// argument is the offset of an argument's low half, which is all of an int that the kernel reads.
func argument(n uint32) uint32 { return 16 + 8*n }

func load(offset uint32) code {
	return code{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}}
}

func verdict(action uint32) code { return code{{Code: unix.BPF_RET | unix.BPF_K, K: action}} }

func allow() code { return verdict(unix.SECCOMP_RET_ALLOW) }

func refuse(errno unix.Errno) code { return verdict(unix.SECCOMP_RET_ERRNO | uint32(errno)) }

// when runs block if the loaded value is one of values.
func when(block code, values ...uint32) code {
	tests := make(code, len(values))
	for i, value := range values {
		tests[i] = unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: value, Jt: uint8(len(values) - 1 - i)}
	}
	tests[len(tests)-1].Jf = uint8(len(block))
	return append(tests, block...)
}

// whenAny runs block if the loaded value has any of bits.
func whenAny(bits uint32, block code) code {
	return append(code{{Code: unix.BPF_JMP | unix.BPF_JSET | unix.BPF_K, K: bits, Jf: uint8(len(block))}}, block...)
}

// unless runs block if the loaded value is not value.
func unless(value uint32, block code) code {
	return append(code{{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: value, Jt: uint8(len(block))}}, block...)
}
