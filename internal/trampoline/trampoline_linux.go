package trampoline

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/descriptor"
	"github.com/contain/contain/internal/reexec"
)

const role = "contain-trampoline"

func init() {
	if reexec.Called(role) && len(os.Args) == 2 {
		socket, _ := strconv.Atoi(os.Args[1])
		bounce(socket)
		unix.Exit(127)
	}
}

// A Step acts on the process before it becomes the program, and may change the
// environment that it will have.
type Step func(pid int, env []string) ([]string, error)

// AddListenPID is the step for a socket-activated server, which must find its own PID in its environment.
func AddListenPID(pid int, env []string) ([]string, error) {
	return append(slices.Clip(env), "LISTEN_PID="+strconv.Itoa(pid)), nil
}

// Start is [syscall.ForkExec] with a step between the fork and the exec. If the
// step or the exec fails, Start reaps the process and returns that error.
func Start(path string, argv []string, attr *syscall.ProcAttr, step Step) (int, error) {
	if strings.ContainsRune(path+strings.Join(argv, "")+strings.Join(attr.Env, ""), 0) {
		return 0, unix.EINVAL
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, os.NewSyscallError("socketpair", err)
	}
	socket := os.NewFile(uintptr(pair[0]), "trampoline")
	defer socket.Close()
	pid, err := spawn(attr, pair[1])
	unix.Close(pair[1])
	if err != nil {
		return 0, err
	}
	if err := direct(socket, path, argv, func() ([]string, error) { return step(pid, attr.Env) }); err != nil {
		_ = unix.Kill(pid, unix.SIGKILL) // an unreaped child: the PID is safe
		Reap(pid)
		return 0, err
	}
	return pid, nil
}

// Reap waits for a child that is known to be dying.
func Reap(pid int) {
	for {
		if _, err := unix.Wait4(pid, nil, unix.WALL, nil); !errors.Is(err, unix.EINTR) {
			return
		}
	}
}

// spawn starts the stand-in. The program's standard streams follow its socket.
func spawn(attr *syscall.ProcAttr, socket int) (int, error) {
	self, err := reexec.Executable()
	if err != nil {
		return 0, err
	}
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return 0, err
	}
	defer null.Close()

	streams := []uintptr{descriptor.Closed, descriptor.Closed, descriptor.Closed}
	copy(streams, attr.Files)
	files, at := descriptor.ForHelper(null.Fd(), attr.Files, append([]uintptr{uintptr(socket)}, streams...)...)

	var sys syscall.SysProcAttr
	if attr.Sys != nil {
		sys = *attr.Sys
	}
	if sys.Setctty && sys.Ctty < len(streams) {
		sys.Ctty += at + 1
	}
	return syscall.ForkExec(self, []string{role, strconv.Itoa(at)}, &syscall.ProcAttr{
		Dir: attr.Dir, Env: reexec.Environ(), Files: files, Sys: &sys,
	})
}

// direct is the parent's side: await the stand-in, take the step, send the
// command, and read why exec failed or, if it did not, end of file.
func direct(socket *os.File, path string, argv []string, step func() ([]string, error)) error {
	if _, err := io.ReadFull(socket, make([]byte, 1)); err != nil {
		return fmt.Errorf("the launch helper died while starting: %w", err)
	}
	env, err := step()
	if err != nil {
		return err
	}
	words := append(append([]string{strconv.Itoa(len(argv)), path}, argv...), env...)
	if _, err := socket.WriteString(strings.Join(words, "\x00") + "\x00\x00"); err != nil {
		return err
	}
	if err := unix.Shutdown(int(socket.Fd()), unix.SHUT_WR); err != nil {
		return os.NewSyscallError("shutdown", err)
	}
	answer, err := io.ReadAll(socket)
	if err == nil && len(answer) > 0 {
		return syscall.Errno(answer[0])
	}
	return err
}

// bounce is the stand-in's side. It returns only on failure.
func bounce(fd int) {
	unix.CloseOnExec(fd)
	socket := os.NewFile(uintptr(fd), "trampoline")
	if _, err := socket.Write([]byte{0}); err != nil {
		return
	}
	message, _ := io.ReadAll(socket)
	command, whole := strings.CutSuffix(string(message), "\x00\x00")
	words := strings.Split(command, "\x00")
	argc, err := strconv.Atoi(words[0])
	if !whole || err != nil || argc < 0 || len(words) < 2+argc { // the parent died
		return
	}
	for stream := range 3 {
		parked := fd + 1 + stream
		if unix.Dup3(parked, stream, 0) != nil {
			unix.Close(stream)
		}
		unix.Close(parked)
	}
	errno, _ := errors.AsType[syscall.Errno](syscall.Exec(words[1], words[2:2+argc], words[2+argc:]))
	_, _ = socket.Write([]byte{byte(errno)})
}
