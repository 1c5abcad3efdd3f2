package inside

import (
	"errors"
	"io"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sys/descriptor"
	"github.com/contain/contain/internal/sys/relay"
)

// A Kind says what a socket that comes unasked is for.
type Kind byte

// The kinds.
const (
	End      Kind = iota // no socket; the last of them has been sent
	Queries              // DNS over UDP
	Resolver             // a listener for DNS over TCP
	Listener             // for an allowed address
	Resets4              // a raw socket that gets the kernel's refusals of connections, with their IP header
	Resets6              // the same for IPv6, where no IP header comes
	Sockets              // a [SocketTable]; it comes first, if the kernel has one
	Agent                // a listener for the SSH agent
)

// A Channel leads to a sandbox's init.
type Channel struct {
	mu   sync.Mutex // keeps an answer with its request
	file *os.File
}

// Pair returns the two ends of a new channel.
func Pair() (outer, inner *os.File, err error) {
	fds, err := descriptor.SocketPair(unix.SOCK_SEQPACKET)
	if err != nil {
		return nil, nil, err
	}
	return os.NewFile(uintptr(fds[0]), "network"), os.NewFile(uintptr(fds[1]), "network"), nil
}

// Open takes over the outer end of a channel.
func Open(outer *os.File) (*Channel, error) {
	file, err := relay.Pollable(outer)
	return &Channel{file: file}, err
}

// Close interrupts the other methods.
func (c *Channel) Close() error { return c.file.Close() }

// A Socket is one that the init sends at the start, without a request. Like every other, it is non-blocking.
type Socket struct {
	Kind Kind
	FD   int
}

// Sockets returns all of them. The gateway must call it before any other method.
func (c *Channel) Sockets() (sockets []Socket, err error) {
	for {
		switch tag, fd, err := c.receive(); {
		case err != nil || Kind(tag) == End:
			return sockets, err
		case fd < 0:
			return nil, unix.EMFILE // the kernel drops a file for which there is no room
		default:
			sockets = append(sockets, Socket{Kind(tag), fd})
		}
	}
}

// Socket returns a new TCP socket inside the sandbox.
func (c *Channel) Socket(family int) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, err := c.file.Write([]byte{byte(family)}); err != nil {
		return -1, errGone
	}
	errno, fd, err := c.receive()
	switch {
	case err != nil:
		return -1, err
	case errno != 0:
		return -1, unix.Errno(errno)
	case fd < 0:
		return -1, unix.EMFILE
	}
	return fd, nil
}

var errGone = errors.New("the sandbox has ended")

func (c *Channel) receive() (tag byte, fd int, err error) {
	raw, err := c.file.SyscallConn()
	if err != nil {
		return 0, -1, err
	}
	var n, controlSize int
	data, control := make([]byte, 1), make([]byte, unix.CmsgSpace(4))
	if closed := raw.Read(func(fd uintptr) bool {
		n, controlSize, _, _, err = unix.Recvmsg(int(fd), data, control, unix.MSG_CMSG_CLOEXEC)
		return !errors.Is(err, unix.EAGAIN)
	}); closed != nil || err != nil || n == 0 {
		return 0, -1, errGone
	}
	if fds := descriptor.Received(control[:controlSize]); len(fds) > 0 {
		return data[0], fds[0], nil
	}
	return data[0], -1, nil
}

// Dial connects to a port on the sandbox's loopback, over IPv4 or else IPv6.
func (c *Channel) Dial(port int) (*os.File, error) {
	conn, err := c.dial(unix.AF_INET, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: port})
	if errors.Is(err, unix.ECONNREFUSED) {
		if conn, err := c.dial(unix.AF_INET6, &unix.SockaddrInet6{Addr: [16]byte{15: 1}, Port: port}); err == nil {
			return conn, nil
		}
	}
	return conn, err
}

func (c *Channel) dial(family int, to unix.Sockaddr) (*os.File, error) {
	fd, err := c.Socket(family)
	if err != nil {
		return nil, err
	}
	conn := os.NewFile(uintptr(fd), "connection")
	raw, _ := conn.SyscallConn() // which fails only for nil
	// A server whose queue is full makes this wait, and three tries take the kernel 15 s.
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_SYNCNT, 3)
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1)
	_ = raw.Write(func(uintptr) bool {
		err = unix.Connect(fd, to) // a later call says how the first one went
		if errors.Is(err, unix.EINPROGRESS) {
			err = unix.Connect(fd, to)
		}
		return !errors.Is(err, unix.EALREADY)
	})
	if err == nil && connectedToItself(fd, to) {
		err = unix.ECONNREFUSED
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// connectedToItself detects a socket that was given the very port that it called, where nobody listened.
func connectedToItself(fd int, to unix.Sockaddr) bool {
	own, _ := unix.Getsockname(fd)
	return portOf(own) == portOf(to)
}

func portOf(address unix.Sockaddr) int {
	switch a := address.(type) {
	case *unix.SockaddrInet4:
		return a.Port
	case *unix.SockaddrInet6:
		return a.Port
	}
	return 0
}

// serve answers requests on the inner ends, until the others have all been closed.
func serve(channels []unix.PollFd) {
	for open := len(channels); open > 0; {
		if _, err := unix.Poll(channels, -1); err != nil {
			continue // it was interrupted
		}
		for i, channel := range channels {
			if channel.Revents != 0 && answer(int(channel.Fd)) != nil {
				unix.Close(int(channel.Fd))
				channels[i].Fd = -1
				open--
			}
		}
	}
}

func answer(channel int) error {
	var family [1]byte
	if n, _ := unix.Read(channel, family[:]); n != 1 {
		return io.EOF
	}
	fd, err := socket(int(family[0]), unix.SOCK_STREAM, 0)
	errno, _ := errors.AsType[unix.Errno](err)
	return send(channel, byte(errno), fd)
}

func socket(family, kind, protocol int) (int, error) {
	fd, err := unix.Socket(family, kind|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, protocol)
	if err == nil && kind == unix.SOCK_STREAM {
		// The machine's default may be BBR, whose pacing only costs time on a loopback. Every kernel has this one.
		_ = unix.SetsockoptString(fd, unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno")
	}
	return fd, err
}

// SocketTable returns a socket of sock_diag(7), which describes those of the caller's network namespace.
func SocketTable() (int, error) {
	return socket(unix.AF_NETLINK, unix.SOCK_DGRAM, unix.NETLINK_SOCK_DIAG)
}

// send passes on a socket and closes it, unless fd is -1.
func send(channel int, tag byte, fd int) error {
	var rights []byte
	if fd >= 0 {
		defer unix.Close(fd)
		rights = unix.UnixRights(fd)
	}
	return unix.Sendmsg(channel, []byte{tag}, rights, nil, unix.MSG_NOSIGNAL)
}
