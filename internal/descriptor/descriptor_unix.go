//go:build unix

// Package descriptor works with raw file descriptors: those that a process
// inherited, those of a helper, and that of a file.
package descriptor

import (
	"os"
	"runtime"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// Closed is how [syscall.ProcAttr] spells a descriptor that the child lacks.
const Closed = ^uintptr(0)

// Inherited lists the descriptors above 2 that stay open across exec. Go makes
// none of that kind, so they came from the parent.
func Inherited() []int {
	var inherited []int
	fds := candidates()
	syscall.ForkLock.Lock() // on macOS, a new pipe or socket is not close-on-exec from birth
	defer syscall.ForkLock.Unlock()
	for _, fd := range fds {
		if fd > 2 && Inheritable(fd) {
			inherited = append(inherited, fd)
		}
	}
	return inherited
}

// Inheritable reports whether fd is open, and stays so across exec.
func Inheritable(fd int) bool {
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
	return err == nil && flags&unix.FD_CLOEXEC == 0
}

func candidates() (fds []int) {
	for _, name := range listing() {
		if fd, err := strconv.Atoi(name); err == nil {
			fds = append(fds, fd)
		}
	}
	if len(fds) > 3 { // without fdescfs, a BSD lists just 0, 1 and 2
		return fds
	}
	const guess = 1024
	for fd := 3; fd < guess; fd++ {
		fds = append(fds, fd)
	}
	return fds
}

func listing() []string {
	name := "/dev/fd"
	if runtime.GOOS == "linux" {
		name = "/proc/self/fd"
	}
	dir, err := os.Open(name)
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(-1)
	return names
}

// Control calls f with the descriptor of a file or socket. Unlike Fd, it leaves the mode alone.
func Control(conn syscall.Conn, f func(fd int) error) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	if closed := raw.Control(func(fd uintptr) { err = f(int(fd)) }); closed != nil {
		return closed
	}
	return err
}
