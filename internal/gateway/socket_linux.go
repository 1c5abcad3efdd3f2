package gateway

import (
	"encoding/binary"
	"io"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sys/descriptor"
)

// A socket is one end of a TCP connection, in the runtime's poller.
type socket interface {
	io.ReadWriteCloser
	syscall.Conn
	SetReadDeadline(time.Time) error
	SetWriteDeadline(time.Time) error
}

// closeWrite ends what is sent in order.
func closeWrite(s socket) {
	resetOnClose(s, false)
	_ = descriptor.Control(s, func(fd int) error { return unix.Shutdown(fd, unix.SHUT_WR) }) // the peer may have gone
}

// resetOnClose says whether the peer sees an error when s is closed, which the gateway's exit does too.
func resetOnClose(s socket, on bool) {
	var linger unix.Linger
	if on {
		linger.Onoff = 1
	}
	_ = descriptor.Control(s, func(fd int) error { return unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &linger) }) // it may be closed
}

// reset closes s so that its peer sees an error, and not an orderly end.
func reset(s socket) {
	resetOnClose(s, true)
	s.Close()
}

// A side is one of the two connections of a link.
type side struct {
	socket
	table *socketTable // that lists its peer, or nil
	left  atomic.Bool  // its peer is known to have closed

	// The kernel reports a reset once. If a write is told, reads see an orderly end.
	writing  sync.Mutex
	wasReset bool
}

// queued returns the bytes in one of the socket's queues: SIOCINQ, SIOCOUTQ or SIOCOUTQNSD.
func (s *side) queued(queue uint) (n int64) {
	_ = descriptor.Control(s, func(fd int) error { // a closed one has none
		size, err := unix.IoctlGetUint32(fd, queue)
		n = int64(size)
		return err
	})
	return n
}

// over reports whether the connection has been reset, or ended from both sides.
func (s *side) over() bool {
	state := uint8(unix.BPF_TCP_CLOSE)
	_ = descriptor.Control(s, func(fd int) error { // a closed one is over
		info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
		if err == nil {
			state = info.State
		}
		return err
	})
	return state == unix.BPF_TCP_CLOSE
}

// endedInOrder reports whether the end that a read has found was no reset.
func (s *side) endedInOrder() bool {
	if !s.over() {
		return true
	}
	s.writing.Lock() // a write cannot wait on a connection that is over
	defer s.writing.Unlock()
	return !s.wasReset
}

// abandoned reports whether no program will read from the other end again.
func (s *side) abandoned() bool {
	if !s.left.Load() && (s.over() || s.table.peerClosed(s)) {
		s.left.Store(true)
	}
	return s.left.Load()
}

// probe has the kernel find a peer that has gone, which takes about a minute. It stands in for a socketTable.
func (s *side) probe() {
	const seconds = 5
	_ = descriptor.Control(s, func(fd int) error { // it may be closed
		_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_KEEPIDLE, seconds)
		return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_KEEPALIVE, 1)
	})
}

// A socketTable looks up the TCP sockets of one network namespace, by sock_diag(7). Nothing on the
// wire tells a peer that has closed from one that has only finished writing, or that still has bytes to send.
type socketTable struct {
	mu sync.Mutex
	fd int
}

// peerClosed reports false if it cannot tell, as on a kernel with no sock_diag.
func (t *socketTable) peerClosed(s socket) bool {
	var own, peer unix.Sockaddr
	if t == nil || descriptor.Control(s, func(fd int) (err error) {
		own, _ = unix.Getsockname(fd) // cannot fail on a bound socket
		peer, err = unix.Getpeername(fd)
		return err
	}) != nil {
		return false
	}
	if found, closed := t.find(addrPort(peer), addrPort(own)); found {
		return closed
	}
	works, _ := t.find(addrPort(own), addrPort(peer))
	return works
}

// find looks for one end of a connection.
func (t *socketTable) find(local, remote netip.AddrPort) (found, closed bool) {
	// The sizes of struct inet_diag_req_v2 and inet_diag_msg, and two offsets in the latter.
	const requestSize, replySize, stateAt, inodeAt = 56, 72, 1, 68
	order, family := binary.NativeEndian, byte(unix.AF_INET6)
	if local.Addr().Unmap().Is4() {
		family = unix.AF_INET
	}
	var message [unix.SizeofNlMsghdr + max(requestSize, replySize)]byte
	order.PutUint32(message[0:], unix.SizeofNlMsghdr+requestSize)
	order.PutUint16(message[4:], unix.SOCK_DIAG_BY_FAMILY)
	order.PutUint16(message[6:], unix.NLM_F_REQUEST)
	body := message[unix.SizeofNlMsghdr:]
	body[0], body[1] = family, unix.IPPROTO_TCP
	binary.BigEndian.PutUint16(body[8:], local.Port())
	binary.BigEndian.PutUint16(body[10:], remote.Port())
	copy(body[12:], local.Addr().Unmap().AsSlice())
	copy(body[28:], remote.Addr().Unmap().AsSlice())
	order.PutUint64(body[48:], 1<<64-1) // any cookie

	t.mu.Lock()
	defer t.mu.Unlock()
	if _, err := unix.Write(t.fd, message[:unix.SizeofNlMsghdr+requestSize]); err != nil {
		return false, false
	}
	n, _ := unix.Read(t.fd, message[:]) // the kernel has answered by now
	if n < len(message) || order.Uint16(message[4:]) != unix.SOCK_DIAG_BY_FAMILY {
		return false, false
	}
	switch body[stateAt] {
	case unix.BPF_TCP_LISTEN: // which the kernel offers for want of a better match
		return false, false
	case unix.BPF_TCP_SYN_RECV, unix.BPF_TCP_ESTABLISHED, unix.BPF_TCP_CLOSE_WAIT: // it has no inode until it is accepted
		return true, false
	}
	return true, order.Uint32(body[inodeAt:]) == 0
}
