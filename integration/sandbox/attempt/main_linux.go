// Attempt plays the untrusted workload of the sandbox's tests.
//
//	attempt                     read a JSON object of named acts, try each, and
//	                            write an object of their errors ("" for success)
//	attempt VERB [ARG...]       try one act
//	attempt without WHAT CMD... run CMD as if the host lacked namespaces, mounts or landlock
//
// An act is a verb and its arguments, in which $PARENT and $TMPDIR are expanded.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

func main() {
	runtime.LockOSThread() // tracing and seccomp belong to a thread
	time.AfterFunc(110*time.Second, func() { os.Exit(99) })
	var err error
	if len(os.Args) > 1 {
		err = try(os.Args[1], os.Args[2:])
	} else {
		err = tryAll()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func tryAll() error {
	var acts map[string][]string
	if err := json.NewDecoder(os.Stdin).Decode(&acts); err != nil {
		return err
	}
	expand := strings.NewReplacer("$PARENT", strconv.Itoa(os.Getppid()), "$TMPDIR", os.TempDir())
	outcomes := map[string]string{}
	for name, act := range acts {
		for i := range act {
			act[i] = expand.Replace(act[i])
		}
		outcomes[name] = ""
		if err := try(act[0], act[1:]); err != nil {
			outcomes[name] = err.Error()
		}
	}
	return json.NewEncoder(os.Stdout).Encode(outcomes)
}

func try(verb string, args []string) error {
	for _, family := range []map[string]func([]string) error{fileActs(), socketActs(), processActs()} {
		if act, ok := family[verb]; ok {
			return act(args)
		}
	}
	panic("unknown verb " + verb)
}

func fileActs() map[string]func([]string) error {
	return map[string]func([]string) error{
		"read":     func(a []string) error { _, err := os.ReadFile(a[0]); return err },
		"list":     func(a []string) error { _, err := os.ReadDir(a[0]); return err },
		"open":     func(a []string) error { return open(a[0], unix.O_RDONLY) },
		"append":   func(a []string) error { return open(a[0], unix.O_WRONLY|unix.O_APPEND|unix.O_NONBLOCK) },
		"write":    func(a []string) error { return os.WriteFile(a[0], []byte(a[1]), 0o644) },
		"truncate": func(a []string) error { return os.Truncate(a[0], 0) },
		"empty":    func(a []string) error { return open(a[0], unix.O_RDONLY|unix.O_TRUNC) },
		"mkdir":    func(a []string) error { return os.Mkdir(a[0], 0o755) },
		"remove":   func(a []string) error { return os.Remove(a[0]) },
		"rename":   func(a []string) error { return os.Rename(a[0], a[1]) },
		"link":     func(a []string) error { return os.Link(a[0], a[1]) },
		"chmod":    func(a []string) error { return os.Chmod(a[0], 0o600) },
		"touch":    func(a []string) error { return os.Chtimes(a[0], time.Unix(1, 0), time.Unix(1, 0)) },
	}
}

func open(path string, flags int) error {
	file, err := os.OpenFile(path, flags, 0)
	if err != nil {
		return err
	}
	return file.Close()
}

func socketActs() map[string]func([]string) error {
	return map[string]func([]string) error{
		"dial": func(a []string) error { return dial(a[0], a[1]) },
		"serve": func(a []string) error {
			listener, err := net.Listen(a[0], a[1])
			if err != nil {
				return err
			}
			defer listener.Close()
			return dial(a[0], listener.Addr().String())
		},
		"pair": func([]string) error {
			_, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
			return err
		},
		"send-from-pair": func(a []string) error {
			pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
			if err != nil {
				return err
			}
			return unix.Sendto(pair[0], []byte("?"), 0, &unix.SockaddrUnix{Name: a[0]})
		},
		"io_uring": func([]string) error {
			var parameters [120]byte
			_, _, errno := unix.Syscall(unix.SYS_IO_URING_SETUP, 1, uintptr(unsafe.Pointer(&parameters)), 0)
			return errnoErr(errno)
		},
	}
}

func dial(network, address string) error {
	conn, err := net.Dial(network, address)
	if err != nil {
		return err
	}
	defer conn.Close()
	if network == "udp" { // only an echo proves that it arrived
		if _, err = conn.Write([]byte("?")); err == nil {
			_, err = conn.Read(make([]byte, 1))
		}
	}
	return err
}

func processActs() map[string]func([]string) error {
	return map[string]func([]string) error{
		"signal": func(a []string) error { return unix.Kill(number(a[0]), unix.SIGURG) },
		"trace":  func(a []string) error { return unix.PtraceSeize(number(a[0])) },
		"limit":  func(a []string) error { return unix.Prlimit(number(a[0]), unix.RLIMIT_CORE, &unix.Rlimit{}, nil) },
		"shm":    func(a []string) error { _, err := unix.SysvShmAttach(number(a[0]), 0, 0); return err },
		"run":    func(a []string) error { return exec.Command(a[0], a[1:]...).Run() },
		"clone-into": func(a []string) error {
			dir, err := unix.Open(a[0], unix.O_PATH|unix.O_CLOEXEC, 0)
			if err != nil {
				return err
			}
			return runTrue(&syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: dir})
		},
		"user-namespace": func([]string) error { return runTrue(&syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWUSER}) },
		"be-set-id": func([]string) error {
			if os.Getuid() == os.Geteuid() {
				return errors.New("the set-user-ID bit had no effect")
			}
			return nil
		},
		"be-capable": func([]string) error {
			var sets [2]unix.CapUserData
			if err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]); err != nil {
				panic(err)
			}
			if sets[0].Permitted|sets[1].Permitted == 0 {
				return errors.New("no capabilities")
			}
			return nil
		},
		"type": func([]string) error {
			key := byte('x')
			_, _, errno := unix.Syscall(unix.SYS_IOCTL, 0, unix.TIOCSTI, uintptr(unsafe.Pointer(&key)))
			return errnoErr(errno)
		},
		"without": func(a []string) error {
			if err := forbid(a[0]); err != nil {
				return err
			}
			return unix.Exec(a[1], a[1:], os.Environ())
		},
	}
}

func runTrue(sys *syscall.SysProcAttr) error {
	cmd := exec.Command("/bin/true")
	cmd.SysProcAttr = sys
	return cmd.Run()
}

// forbid installs a filter like that of a container runtime.
func forbid(what string) error {
	const (
		load   = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS
		equals = unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K
		hasAny = unix.BPF_JMP | unix.BPF_JSET | unix.BPF_K
		refuse = unix.SECCOMP_RET_ERRNO
	)
	filter := map[string][]unix.SockFilter{
		"landlock": {
			{Code: load},
			{Code: equals, K: unix.SYS_LANDLOCK_CREATE_RULESET, Jf: 1},
			{Code: unix.BPF_RET, K: refuse | uint32(unix.ENOSYS)},
			{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
		},
		"mounts": {
			{Code: load},
			{Code: equals, K: unix.SYS_MOUNT, Jf: 1},
			{Code: unix.BPF_RET, K: refuse | uint32(unix.EACCES)},
			{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
		},
		"namespaces": {
			{Code: load},
			{Code: equals, K: unix.SYS_CLONE3, Jf: 1},
			{Code: unix.BPF_RET, K: refuse | uint32(unix.ENOSYS)},
			{Code: equals, K: unix.SYS_CLONE, Jf: 3},
			{Code: load, K: 16},
			{Code: hasAny, K: unix.CLONE_NEWNS, Jf: 1},
			{Code: unix.BPF_RET, K: refuse | uint32(unix.EPERM)},
			{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
		},
	}[what]
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program)))
	return errnoErr(errno)
}

func number(text string) int {
	n, err := strconv.Atoi(text)
	if err != nil || n < 0 {
		panic("not a process or segment: " + text)
	}
	return n
}

func errnoErr(errno unix.Errno) error {
	if errno != 0 {
		return errno
	}
	return nil
}
