package wrapper

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sys/descriptor"
	"github.com/contain/contain/internal/sys/procfs"
)

const (
	maxMessage     = 4096 // systemd's own limit
	maxDescriptors = 253  // the kernel's
	// sendPatience bounds the wait for a manager whose queue is full.
	sendPatience = 5 * time.Second
	// drainPatience bounds the delivery of the last messages.
	drainPatience = time.Second
)

// A notifyRelay receives a workload's sd_notify(3) messages on a socket of its own, and sends them on
// as this process's, since the service manager accepts them only from the service's main process.
type notifyRelay struct {
	in      *net.UnixConn
	manager *net.UnixAddr
	root    int
	done    chan struct{}
}

// startNotifyRelay begins to relay to the socket at the address manager. It listens to the
// descendants of root, and to the users who could act as this process anyway. It does so at path, unless that is empty.
func startNotifyRelay(manager string, root int, path string) (*notifyRelay, error) {
	// An abstract socket leaves no file, and stays in reach of a server that changes its user or root.
	in, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: cmp.Or(path, "@contain-notify-"+rand.Text())})
	if err == nil && path != "" {
		err = unix.Chmod(path, 0o666)
	}
	if err != nil {
		return nil, fmt.Errorf("relay NOTIFY_SOCKET: %w", err)
	}
	r := &notifyRelay{in: in, manager: &net.UnixAddr{Net: "unixgram", Name: manager}, root: root, done: make(chan struct{})}
	if err := descriptor.Control(r.in, func(fd int) error { return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_PASSCRED, 1) }); err != nil {
		in.Close()
		return nil, fmt.Errorf("relay NOTIFY_SOCKET: %w", err)
	}
	go r.run()
	return r, nil
}

// Address is the value of NOTIFY_SOCKET for the workload.
func (r *notifyRelay) Address() string { return r.in.LocalAddr().String() }

// Close passes on what has already been sent, and stops.
func (r *notifyRelay) Close() {
	defer r.in.Close()
	// An empty message from this process marks the end of the queue.
	go r.in.WriteTo(nil, r.in.LocalAddr()) //nolint:errcheck // the wait is bounded
	select {
	case <-r.done:
	case <-time.After(drainPatience):
	}
}

func (r *notifyRelay) run() {
	defer close(r.done)
	text := make([]byte, maxMessage)
	extra := make([]byte, unix.CmsgSpace(unix.SizeofUcred)+unix.CmsgSpace(4*maxDescriptors))
	for {
		n, extraN, flags, _, err := r.in.ReadMsgUnix(text, extra)
		if err != nil {
			return
		}
		sender, descriptors := parseControl(extra[:extraN])
		if n == 0 && sender != nil && int(sender.Pid) == os.Getpid() {
			return
		}
		if flags&(unix.MSG_TRUNC|unix.MSG_CTRUNC) == 0 && r.trusts(sender) {
			r.send(withoutMainPID(text[:n]), descriptors)
		}
		for _, fd := range descriptors {
			unix.Close(fd)
		}
	}
}

// send cannot report failure: the protocol has no replies.
func (r *notifyRelay) send(text []byte, descriptors []int) {
	if len(text) == 0 {
		return
	}
	var rights []byte
	if len(descriptors) > 0 {
		rights = unix.UnixRights(descriptors...)
	}
	// Only a connected socket is told when a full queue has room, and a manager
	// that has re-executed itself needs a new connection.
	conn, err := net.DialUnix("unixgram", nil, r.manager)
	if err != nil {
		return
	}
	defer conn.Close()
	_ = conn.SetWriteDeadline(time.Now().Add(sendPatience))
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Write(func(fd uintptr) bool { return !errors.Is(unix.Sendmsg(int(fd), text, rights, nil, 0), unix.EAGAIN) })
	}
}

func (r *notifyRelay) trusts(sender *unix.Ucred) bool {
	if sender == nil {
		return false
	}
	if sender.Uid == 0 || int(sender.Uid) == os.Geteuid() {
		return true
	}
	for pid := int(sender.Pid); pid > 1; {
		stat, err := procfs.ReadStat(pid)
		if err != nil {
			return false
		}
		if pid = stat.Parent; pid == r.root {
			return true
		}
	}
	return false
}

func parseControl(data []byte) (sender *unix.Ucred, descriptors []int) {
	messages, _ := unix.ParseSocketControlMessage(data) // the kernel wrote them
	for _, message := range messages {
		if fds, err := unix.ParseUnixRights(&message); err == nil {
			descriptors = append(descriptors, fds...)
		} else if credentials, err := unix.ParseUnixCredentials(&message); err == nil {
			sender = credentials
		}
	}
	return sender, descriptors
}

// withoutMainPID drops MAINPID= and its pidfd forms. If the manager followed
// another process, its stop signal would bypass the wrapper.
func withoutMainPID(text []byte) (kept []byte) {
	for line := range bytes.Lines(text) {
		if !bytes.HasPrefix(line, []byte("MAINPID")) {
			kept = append(kept, line...)
		}
	}
	return kept
}
