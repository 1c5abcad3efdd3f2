package explain

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/helper/companion"
	"github.com/contain/contain/internal/sys/descriptor"
	"github.com/contain/contain/internal/sys/glob"
	"github.com/contain/contain/internal/wire"
)

// Role is the companion's argv[0].
const Role = "contain-explain"

func init() { companion.Enter(Role, begin) }

type watcher struct {
	*wire.Explain
	operands    map[int32][]operand
	plainSystem bool // all of /usr can be read

	mu    sync.Mutex
	lists companion.Lists
}

func begin(c *wire.Companion, parent companion.Parent) (companion.Service, error) {
	w := &watcher{Explain: c.Explain, operands: map[int32][]operand{}}
	w.plainSystem = within("/usr", w.Readable...) > 0 && !slices.ContainsFunc(w.Hidden, func(name string) bool { return glob.Beneath(name, "/usr") })
	for _, c := range calls() {
		w.operands[int32(c.Number)] = c.operands
	}
	// With no processor to spare, the runtime would take this one back at each wait, and wake to do so every 20 µs.
	runtime.GOMAXPROCS(2)
	go func() {
		if err := w.watch(); err != nil {
			parent.Fail(err)
		}
	}()
	return w, nil
}

func (w *watcher) Findings(question wire.Brief) wire.Findings {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.lists.Answer(question, false)
}

// A notification is struct seccomp_notif.
type notification struct {
	id     uint64
	pid, _ uint32
	number int32
	_      uint32
	_      uint64
	args   [6]uint64
}

// A response is struct seccomp_notif_resp.
type response struct {
	id    uint64
	_     int64
	_     int32
	flags uint32
}

func (w *watcher) watch() error {
	listener, err := receiveListener(w.Socket)
	if err != nil || listener < 0 {
		return err
	}
	// From Linux 6.6 this hands the processor straight over, in both directions.
	_ = unix.IoctlSetInt(listener, unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	for {
		var n notification
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(listener), unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(&n)))
		switch {
		case errno == unix.ENOENT && deserted(listener):
			return nil
		case errno == unix.ENOENT, errno == unix.EINTR:
			continue
		case errno != 0:
			return os.NewSyscallError("ioctl(SECCOMP_IOCTL_NOTIF_RECV)", errno)
		}
		for _, o := range w.operands[n.number] {
			w.inspect(&n, o)
		}
		r := response{id: n.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
		for errno = unix.EINTR; errno == unix.EINTR; { // any other failure says that the caller has gone
			_, _, errno = unix.Syscall(unix.SYS_IOCTL, uintptr(listener), unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&r)))
		}
	}
}

// deserted reports whether no process is left to make a call.
func deserted(listener int) bool {
	poll := []unix.PollFd{{Fd: int32(listener)}}
	_, err := unix.Poll(poll, 0)
	return err == nil && poll[0].Revents&unix.POLLHUP != 0
}

// receiveListener returns -1 if the sandbox never started.
func receiveListener(socket *os.File) (int, error) {
	defer socket.Close()
	control := make([]byte, unix.CmsgSpace(4))
	_, n, _, _, err := unix.Recvmsg(int(socket.Fd()), make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC)
	for errors.Is(err, unix.EINTR) {
		_, n, _, _, err = unix.Recvmsg(int(socket.Fd()), make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC)
	}
	if err != nil {
		return -1, os.NewSyscallError("recvmsg", err)
	}
	if fds := descriptor.Received(control[:n]); len(fds) > 0 {
		return fds[0], nil
	}
	return -1, nil
}

// A process is the caller of a system call, which waits meanwhile.
type process int

func (p process) file(name string) string { return "/proc/" + strconv.Itoa(int(p)) + "/" + name }

// read returns what it can of the process's memory at address.
func (p process) read(address uint64, buffer []byte) []byte {
	local := []unix.Iovec{{Base: &buffer[0]}}
	local[0].SetLen(len(buffer))
	n, _ := unix.ProcessVMReadv(int(p), local, []unix.RemoteIovec{{Base: uintptr(address), Len: len(buffer)}}, 0)
	return buffer[:max(n, 0)]
}

func (p process) text(address uint64) string {
	const usual = 256
	text, _, whole := bytes.Cut(p.read(address, make([]byte, usual)), []byte{0})
	if !whole && len(text) == usual {
		text, _, whole = bytes.Cut(p.read(address, make([]byte, unix.PathMax)), []byte{0})
	}
	if !whole {
		return ""
	}
	return string(text)
}

// absolute returns a path that starts from the process's descriptor dir, or "".
func (p process) absolute(dir int32, path string) string {
	if path == "" || path[0] == '/' {
		return path
	}
	link := "cwd"
	if dir != unix.AT_FDCWD {
		link = "fd/" + strconv.Itoa(int(dir))
	}
	start, err := os.Readlink(p.file(link))
	if err != nil || start[0] != '/' {
		return ""
	}
	return start + "/" + path
}

func (w *watcher) inspect(n *notification, o operand) {
	p, dir := process(n.pid), int32(unix.AT_FDCWD)
	if o.dir != cwd {
		dir = int32(n.args[o.dir])
	}
	switch next := n.args[o.path+1]; o.intent {
	case connect:
		w.judgeAddress(p, p.read(n.args[o.path], make([]byte, max(min(uint32(next), unix.SizeofSockaddrUnix), 1))))
		return
	case open:
		o.intent = intentOf(next)
	case openHow:
		flags := make([]byte, 8)
		p.read(next, flags)
		o.intent = intentOf(binary.NativeEndian.Uint64(flags))
	default:
	}
	if path := p.absolute(dir, p.text(n.args[o.path])); path != "" {
		w.judge(p, path, o.intent)
	}
}

func intentOf(flags uint64) intent {
	switch {
	case flags&unix.O_PATH != 0:
		return look
	case flags&unix.O_CREAT != 0:
		return create
	case flags&(unix.O_ACCMODE|unix.O_TRUNC) != 0:
		return write
	}
	return read
}
