package gateway

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"net/netip"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/gateway/inside"
	"github.com/contain/contain/internal/sys/descriptor"
	"github.com/contain/contain/internal/wire"
)

const (
	// maxOpenConnections takes the place of maxConnections where the way out is open.
	maxOpenConnections = 1 << 16
	// acceptPatience is how long a connection outside waits for the workload to complete its own.
	acceptPatience = 10 * time.Second
	// maxExchanges is how many pairs of UDP addresses have a socket outside. The quietest makes way.
	maxExchanges = 1024
	// exchangeLife is how long one that is quiet keeps it.
	exchangeLife = 3 * time.Minute
	maxPacket    = 1 << 16
)

// A flow is a pair of addresses, the workload's and one outside.
type flow struct{ from, to netip.AddrPort }

// A wayOut carries all of a private workload's TCP and UDP, of one family. See package inside.
type wayOut struct {
	gateway *gateway
	packets int // the socket for sending them

	mu        sync.Mutex
	attempts  map[flow]*attempt
	dialling  int
	exchanges map[flow]*exchange
	buffer    []byte
}

// An attempt is a connection that the workload has asked for.
type attempt struct {
	syn   []byte
	outer socket // nil until it is connected, and once a link has it
}

// An exchange is a flow of UDP.
type exchange struct {
	outer *os.File
	used  time.Time
}

// actFor makes later sockets that user's, so that the machine's firewall judges them as the
// workload's own. The real user stays, so the workload cannot signal or trace the gateway.
func actFor(user *wire.Credential) error {
	if user == nil || os.Geteuid() != 0 {
		return nil
	}
	if !user.NoSetGroups {
		var groups []int
		for _, group := range user.Groups {
			groups = append(groups, int(group))
		}
		if err := syscall.Setgroups(groups); err != nil {
			return err
		}
	}
	return cmp.Or(syscall.Setegid(int(user.Gid)), syscall.Seteuid(int(user.Uid)))
}

// openWaysOut takes the sockets that are for them. Packets is the last of each family's.
func (g *gateway) openWaysOut(sockets []inside.Socket) {
	fds := map[inside.Kind]int{}
	for _, socket := range sockets {
		if fds[socket.Kind] = socket.FD; socket.Kind != inside.Packets {
			continue
		}
		w := &wayOut{gateway: g, packets: socket.FD, attempts: map[flow]*attempt{}, exchanges: map[flow]*exchange{}, buffer: make([]byte, maxPacket)}
		g.watch(fds[inside.Attempts], w.noteAttempt)
		g.watch(fds[inside.Outbound], accepting(w.join))
		g.watch(fds[inside.Datagrams], w.sendDatagram)
	}
}

// noteAttempt takes one SYN, and connects outside unless it is a repeat.
func (w *wayOut) noteAttempt(fd int) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	from, to, syn, err := w.receive(fd)
	if err != nil {
		return !errors.Is(err, unix.EAGAIN)
	}
	if from.Addr().Is4() { // which comes with its header
		to, syn = netip.AddrPortFrom(netip.AddrFrom4([4]byte(syn[16:])), 0), syn[4*(syn[0]&0xf):]
	}
	if len(syn) < tcpHeaderSize {
		return true
	}
	f := flow{netip.AddrPortFrom(from.Addr(), binary.BigEndian.Uint16(syn)), netip.AddrPortFrom(to.Addr(), binary.BigEndian.Uint16(syn[2:]))}
	switch a := w.attempts[f]; {
	case a != nil && sequence(a.syn) == sequence(syn):
		if a.outer != nil {
			w.send(f.from.Addr(), f.to.Addr(), unix.IPPROTO_TCP, a.syn)
		}
	case w.dialling < w.gateway.links.most: // otherwise it comes again
		a = &attempt{syn: slices.Clone(syn)}
		w.attempts[f] = a
		w.dialling++
		go w.dial(f, a)
	}
	return true
}

// dial gives the workload the answer that the outside gives.
func (w *wayOut) dial(f flow, a *attempt) {
	outer, err := dialOne(context.Background(), f.to.Addr(), int(f.to.Port()))
	w.mu.Lock()
	defer w.mu.Unlock()
	w.dialling--
	forget := func() {
		if w.attempts[f] == a {
			delete(w.attempts, f)
		}
	}
	if err != nil {
		forget()
		w.refuse(f, unix.IPPROTO_TCP, a.syn, err)
		return
	}
	a.outer = outer
	w.send(f.from.Addr(), f.to.Addr(), unix.IPPROTO_TCP, a.syn)
	time.AfterFunc(acceptPatience, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		forget()
		if a.outer != nil {
			reset(a.outer)
		}
	})
}

// join links a connection from the workload to the one that was made for it.
func (w *wayOut) join(conn *os.File) {
	var f flow
	_ = descriptor.Control(conn, func(fd int) error { // one that has been reset has no peer, and so no attempt
		own, _ := unix.Getsockname(fd)
		peer, err := unix.Getpeername(fd)
		f = flow{addrPort(peer), addrPort(own)}
		return err
	})
	var outer socket
	w.mu.Lock()
	if a := w.attempts[f]; a != nil {
		outer, a.outer = a.outer, nil
	}
	w.mu.Unlock()
	if outer == nil {
		reset(conn)
		return
	}
	g := w.gateway
	l := g.newLink(conn, f.to.String(), nil)
	l.connect(&side{socket: outer})
	if !g.links.add(l) {
		reset(conn)
		reset(outer)
		return
	}
	go func() {
		defer g.links.remove(l)
		g.relay(l, nil)
	}()
}

// sendDatagram passes one on.
func (w *wayOut) sendDatagram(fd int) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	from, to, data, err := w.receive(fd)
	if err != nil {
		return !errors.Is(err, unix.EAGAIN)
	}
	f := flow{from, to}
	e, err := w.exchange(f)
	if err == nil {
		e.used = time.Now()
		err = descriptor.Control(e.outer, func(fd int) error { return unix.Send(fd, data, 0) })
	}
	w.refuse(f, unix.IPPROTO_UDP, datagram(from, to, nil), err)
	return true
}

func (w *wayOut) exchange(f flow) (*exchange, error) {
	if e := w.exchanges[f]; e != nil {
		return e, nil
	}
	if len(w.exchanges) >= min(maxExchanges, w.gateway.links.most/4) {
		w.dropQuietest()
	}
	family := unix.AF_INET6
	if f.to.Addr().Is4() {
		family = unix.AF_INET
	}
	fd, err := unix.Socket(family, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	if err := unix.Connect(fd, socketAddress(f.to)); err != nil {
		unix.Close(fd)
		return nil, err
	}
	e := &exchange{outer: os.NewFile(uintptr(fd), "exchange")}
	w.exchanges[f] = e
	go w.passAnswers(f, e)
	return e, nil
}

func (w *wayOut) dropQuietest() {
	var quietest *exchange
	var its flow
	for f, e := range w.exchanges {
		if quietest == nil || e.used.Before(quietest.used) {
			quietest, its = e, f
		}
	}
	if quietest != nil {
		delete(w.exchanges, its)
		_ = quietest.outer.SetReadDeadline(time.Now()) // its reader closes it
	}
}

// passAnswers lasts as long as the exchange.
func (w *wayOut) passAnswers(f flow, e *exchange) {
	defer e.outer.Close()
	raw, _ := e.outer.SyscallConn() // which fails only for nil
	for w.renew(f, e) {
		for raw.Read(func(fd uintptr) bool { return w.passAnswer(f, e, int(fd)) }) == nil {
			continue
		}
	}
}

// renew reports whether the exchange is still wanted, and has its reader wake when it may no longer be.
func (w *wayOut) renew(f flow, e *exchange) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.exchanges[f] == e && time.Since(e.used) >= exchangeLife {
		delete(w.exchanges, f)
	}
	return w.exchanges[f] == e && e.outer.SetReadDeadline(e.used.Add(exchangeLife)) == nil
}

// passAnswer reports whether there was one.
func (w *wayOut) passAnswer(f flow, e *exchange, fd int) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	n, err := unix.Read(fd, w.buffer)
	if err == nil {
		e.used = time.Now()
		w.send(f.to.Addr(), f.from.Addr(), unix.IPPROTO_UDP, datagram(f.to, f.from, w.buffer[:n]))
	}
	w.refuse(f, unix.IPPROTO_UDP, datagram(f.from, f.to, nil), err)
	return !errors.Is(err, unix.EAGAIN)
}

// receive reads into the buffer. It gives the destination if the socket tells that apart from the data.
func (w *wayOut) receive(fd int) (from, to netip.AddrPort, data []byte, err error) {
	var control [64]byte
	n, size, _, sender, err := unix.Recvmsg(fd, w.buffer, control[:], 0)
	if err != nil {
		return from, to, nil, err
	}
	messages, _ := unix.ParseSocketControlMessage(control[:size]) // the kernel wrote them
	for _, message := range messages {
		if address, err := unix.ParseOrigDstAddr(&message); err == nil {
			to = addrPort(address)
		} else if message.Header.Type == unix.IPV6_PKTINFO {
			to = netip.AddrPortFrom(netip.AddrFrom16([16]byte(message.Data)), 0)
		}
	}
	return addrPort(sender), to, w.buffer[:n], nil
}

// refuse tells the workload what the outside said to a segment, if err is an answer at all.
func (w *wayOut) refuse(f flow, protocol byte, segment []byte, err error) {
	var code4, code6 byte
	switch errno, _ := errors.AsType[unix.Errno](err); {
	case errno == unix.ECONNREFUSED && protocol == unix.IPPROTO_TCP, errno == unix.ECONNRESET:
		w.send(f.to.Addr(), f.from.Addr(), protocol, resetFor(segment))
		return
	case errno == unix.ECONNREFUSED:
		code4, code6 = 3, 4
	case errno == unix.EHOSTUNREACH, errno == unix.EACCES, errno == unix.EPERM, errno == unix.EINVAL:
		code4, code6 = 1, 3
	case errno != unix.ENETUNREACH && errno != unix.EADDRNOTAVAIL:
		return
	}
	const unreachable4, unreachable6 = 3, 1
	icmp, message := byte(unix.IPPROTO_ICMPV6), []byte{unreachable6, code6, 7: 0}
	if f.to.Addr().Is4() {
		icmp, message = unix.IPPROTO_ICMP, []byte{unreachable4, code4, 7: 0}
	}
	w.send(f.to.Addr(), f.from.Addr(), icmp, append(message, packet(f.from.Addr(), f.to.Addr(), protocol, segment)...))
}

// send ignores a failure, as a network would.
func (w *wayOut) send(from, to netip.Addr, protocol byte, payload []byte) {
	_ = unix.Sendto(w.packets, packet(from, to, protocol, payload), 0, socketAddress(netip.AddrPortFrom(to, 0)))
}

func socketAddress(at netip.AddrPort) unix.Sockaddr {
	if at.Addr().Is4() {
		return &unix.SockaddrInet4{Addr: at.Addr().As4(), Port: int(at.Port())}
	}
	return &unix.SockaddrInet6{Addr: at.Addr().As16(), Port: int(at.Port())}
}

const tcpHeaderSize, udpHeaderSize = 20, 8

func sequence(segment []byte) uint32 { return binary.BigEndian.Uint32(segment[4:]) }

// resetFor returns the answer to a SYN for a closed port.
func resetFor(syn []byte) []byte {
	const resetAndAck = 0x14
	segment := []byte{syn[2], syn[3], syn[0], syn[1], 12: tcpHeaderSize / 4 << 4, resetAndAck, tcpHeaderSize - 1: 0}
	binary.BigEndian.PutUint32(segment[8:], sequence(syn)+1)
	return segment
}

func datagram(from, to netip.AddrPort, data []byte) []byte {
	var header []byte
	for _, field := range []uint16{from.Port(), to.Port(), uint16(udpHeaderSize + len(data)), 0} {
		header = binary.BigEndian.AppendUint16(header, field)
	}
	return append(header, data...)
}

// packet puts an IP header before payload, and fills in the payload's checksum. The kernel does the header's.
func packet(from, to netip.Addr, protocol byte, payload []byte) []byte {
	const hops = 64
	size, addresses := len(payload), append(from.AsSlice(), to.AsSlice()...)
	header := []byte{0x60, 4: byte(size >> 8), byte(size), protocol, hops}
	if total := 20 + size; from.Is4() {
		header = []byte{0x45, 2: byte(total >> 8), byte(total), 8: hops, protocol, 11: 0}
	}
	whole := slices.Concat(header, addresses, payload)
	payload = whole[len(whole)-size:]
	at, sum := 2, uint32(0)
	switch protocol {
	case unix.IPPROTO_TCP:
		at = 16
	case unix.IPPROTO_UDP:
		at = 6
	}
	if protocol != unix.IPPROTO_ICMP {
		sum = sumWords(addresses) + uint32(protocol) + uint32(size)
	}
	clear(payload[at : at+2])
	for sum += sumWords(payload); sum > 0xffff; {
		sum = sum>>16 + sum&0xffff
	}
	if sum == 0xffff && protocol == unix.IPPROTO_UDP { // where a checksum of 0 means none
		sum = 0
	}
	binary.BigEndian.PutUint16(payload[at:], ^uint16(sum))
	return whole
}

func sumWords(data []byte) (sum uint32) {
	for i, b := range data {
		sum += uint32(b) << (8 * (1 - i%2))
	}
	return sum
}
