//go:build unix

// Package descriptor works with raw file descriptors: those that a process
// inherited, and that of a file.
package descriptor

import (
	"os"
	"path"
	"runtime"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// Closed is how [syscall.ProcAttr] spells a descriptor that the child lacks.
const Closed = ^uintptr(0)

// Inherited lists the descriptors above 2 that stay open across exec. Go makes
// none of that kind, so they came from the parent.
func Inherited() []int {
	fds, _ := Surviving() // those that it could find
	return slices.DeleteFunc(fds, func(fd int) bool { return fd <= 2 })
}

// Surviving lists the descriptors that stay open across exec. With an error, it
// has only tried the low numbers.
func Surviving() (fds []int, err error) {
	dir, err := os.Open(directory())
	var names []string
	if err == nil {
		names, err = dir.Readdirnames(-1)
		dir.Close()
	}
	for _, name := range names {
		if fd, err := strconv.Atoi(name); err == nil {
			fds = append(fds, fd)
		}
	}
	if len(fds) <= 3 { // without fdescfs, a BSD lists just 0, 1 and 2
		fds = make([]int, 1024)
		for fd := range fds {
			fds[fd] = fd
		}
	}
	syscall.ForkLock.Lock() // on macOS, a new pipe or socket is not close-on-exec from birth
	defer syscall.ForkLock.Unlock()
	return slices.DeleteFunc(fds, func(fd int) bool { return !Inheritable(fd) }), err
}

func directory() string {
	if runtime.GOOS == "linux" {
		return "/proc/self/fd"
	}
	return "/dev/fd"
}

// Named recognises a path that leads to one of this process's descriptors, such
// as /dev/fd/3 or a link to it, whether or not that is open.
func Named(name string) (fd int, ok bool) {
	const maxLinks = 40
	for range maxLinks {
		if fd := slices.Index([]string{"/dev/stdin", "/dev/stdout", "/dev/stderr"}, name); fd >= 0 {
			return fd, true
		}
		dir, base := path.Split(name)
		if fd, err := strconv.Atoi(base); err == nil && listsOurs(dir+".") {
			return fd, true
		}
		target, err := os.Readlink(name)
		if err != nil {
			break
		}
		if name = target; !path.IsAbs(target) {
			name = dir + target
		}
	}
	return 0, false
}

func listsOurs(dir string) bool {
	if dir = path.Clean(dir); dir == "/dev/fd" || dir == "/proc/self/fd" || dir == "/proc/thread-self/fd" {
		return true
	}
	named, err := os.Stat(dir)
	ours, _ := os.Stat(directory())
	return err == nil && os.SameFile(named, ours)
}

// Inheritable reports whether fd is open, and stays so across exec.
func Inheritable(fd int) bool {
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
	return err == nil && flags&unix.FD_CLOEXEC == 0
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

// Copy returns a new descriptor, which closes on exec, for what fd refers to.
func Copy(fd int, name string) (*os.File, error) {
	copied, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 3)
	if err != nil {
		return nil, &os.PathError{Op: "dup", Path: name, Err: err}
	}
	return os.NewFile(uintptr(copied), name), nil
}

// Received returns the descriptors in the control data of a message from a Unix socket.
func Received(control []byte) (fds []int) {
	messages, _ := unix.ParseSocketControlMessage(control) // the kernel wrote them
	for _, message := range messages {
		more, _ := unix.ParseUnixRights(&message) // it may be of another kind
		fds = append(fds, more...)
	}
	return fds
}
