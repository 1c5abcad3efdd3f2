package inside

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/wire"
)

// A private workload's way out is open. Every address is routed to the loopback, where
// nftables hands what is bound for the outside, unchanged, to the gateway's sockets. Their
// listener ignores a SYN until the gateway sends it again, which that does once it has
// connected outside. So connect(2) succeeds, fails or waits just as it would there.

// The kinds of socket for an open way out. Each family has its own.
const (
	Attempts  Kind = 64 + iota // a raw socket that gets each SYN for the outside
	Outbound                   // the listener for those connections; their local address is their destination
	Datagrams                  // gets all UDP for the outside
	Packets                    // a raw socket for sending whole packets
)

// The marks of a packet.
const (
	heldMark = 1 + iota // it is TCP for the outside
	gatewayMark
)

// A family is what differs between IPv4 and IPv6.
type family struct {
	number      byte // of its sockets, and also in netfilter
	own, relay  string
	level       int
	transparent int
	destination int // the option that tells where a datagram was going
	icmp        byte
	source      uint32 // the offset of that address in a header; the destination follows it
}

var (
	ipv4 = family{unix.AF_INET, Own4, Own4[:3] + "\x02", unix.SOL_IP, unix.IP_TRANSPARENT, unix.IP_RECVORIGDSTADDR, unix.IPPROTO_ICMP, 12}
	ipv6 = family{unix.AF_INET6, Own6, Own6[:15] + "\x02", unix.SOL_IPV6, unix.IPV6_TRANSPARENT, unix.IPV6_RECVORIGDSTADDR, unix.IPPROTO_ICMPV6, 8}
)

// relayPort is taken from the workload, so it is one that no server wants.
const relayPort = 1

// OpenWayOut sets up a new network namespace, and sends the gateway its sockets.
func OpenWayOut(p *wire.Namespaces) error {
	give := func(kind Kind, fd int) error { return send(int(p.Gateway.Fd()), byte(kind), fd) }
	link, err := openNetlink(unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	defer unix.Close(int(link))
	if err := link.ask(unix.RTM_NEWLINK, make([]byte, 4), word(loopbackIndex), word(unix.IFF_UP), word(unix.IFF_UP)); err != nil {
		return fmt.Errorf("cannot bring up the loopback interface: %w", err)
	}
	if fd, err := SocketTable(); err == nil {
		if err := give(Sockets, fd); err != nil {
			return err
		}
	}
	for _, f := range []family{ipv4, ipv6} {
		through := slices.DeleteFunc(slices.Clone(p.Through), func(at wire.Endpoint) bool { return len(at.IP) != len(f.own) })
		routed := f == ipv4 || p.IPv6
		if !routed && len(through) == 0 {
			continue
		}
		if routed {
			if err := f.routeAll(link); err != nil {
				return fmt.Errorf("cannot add a route: %w", err)
			}
		}
		if err := f.divert(through); err != nil {
			return err
		}
		for kind := Attempts; kind <= Packets; kind++ {
			fd, err := f.open(kind)
			if err == nil {
				err = give(kind, fd)
			}
			if err != nil {
				return fmt.Errorf("cannot open the gateway's sockets: %w", err)
			}
		}
	}
	return give(End, -1)
}

func openNetlink(protocol int) (netlink, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, protocol)
	return netlink(fd), os.NewSyscallError("socket(AF_NETLINK)", err)
}

// routeAll leads every address to the loopback, without letting a socket be bound to it.
func (f family) routeAll(link netlink) error {
	address := append([]byte{f.number, byte(8 * len(f.own)), unix.IFA_F_NODAD, unix.RT_SCOPE_UNIVERSE}, word(loopbackIndex)...)
	if err := link.ask(unix.RTM_NEWADDR, address, attribute(unix.IFA_LOCAL, []byte(f.own))); err != nil {
		return err
	}
	scope, kind := byte(unix.RT_SCOPE_LINK), byte(unix.RTN_UNICAST)
	if f == ipv6 { // for which any other route to the loopback is a refusal
		scope, kind = unix.RT_SCOPE_HOST, unix.RTN_LOCAL
	}
	everything := []byte{f.number, 0, 0, 0, unix.RT_TABLE_MAIN, unix.RTPROT_BOOT, scope, kind, 0, 0, 0, 0}
	if err := link.ask(unix.RTM_NEWROUTE, everything, attribute(unix.RTA_OIF, word(loopbackIndex)), attribute(unix.RTA_PREFSRC, []byte(f.own))); err != nil {
		return err
	}
	// Nothing carries a ping out. On a kernel with no rules it is lost, and not refused.
	unreachable := []byte{f.number, 0, 0, 0, 0, 0, 0, unix.FR_ACT_UNREACHABLE, 0, 0, 0, 0}
	_ = link.ask(unix.RTM_NEWRULE, unreachable, attribute(unix.FRA_PRIORITY, word(1)), attribute(unix.FRA_IP_PROTO, []byte{f.icmp}))
	return nil
}

func (f family) open(kind Kind) (fd int, err error) {
	relay := wire.Endpoint{IP: f.relay, Port: relayPort}
	set := func(level, option, value int) { err = errors.Join(err, unix.SetsockoptInt(fd, level, option, value)) }
	const room = 4 << 20 // for a burst; the kernel may give less
	switch kind {
	case Attempts:
		if fd, err = socket(int(f.number), unix.SOCK_RAW, unix.IPPROTO_TCP); f == ipv6 {
			set(unix.SOL_IPV6, unix.IPV6_RECVPKTINFO, 1)
		}
		set(unix.SOL_SOCKET, unix.SO_RCVBUF, room)
		err = errors.Join(err, filterHeld(fd, f == ipv4, whole, nothing))
	case Outbound:
		fd, err = socket(int(f.number), unix.SOCK_STREAM, 0)
		set(f.level, f.transparent, 1)
		err = errors.Join(err, filterHeld(fd, false, nothing, whole), Listen(fd, relay))
	case Datagrams:
		fd, err = socket(int(f.number), unix.SOCK_DGRAM, 0)
		set(f.level, f.transparent, 1)
		set(f.level, f.destination, 1)
		set(unix.SOL_SOCKET, unix.SO_RCVBUF, room)
		err = errors.Join(err, unix.Bind(fd, sockaddr(relay)))
	default:
		fd, err = socket(int(f.number), unix.SOCK_RAW, unix.IPPROTO_RAW)
		set(unix.SOL_SOCKET, unix.SO_MARK, gatewayMark)
	}
	return fd, err
}

// How much of a packet a socket's filter lets through.
const (
	nothing = 0
	whole   = 1<<32 - 1
)

// filterHeld has a socket take one amount of each SYN that is held, and another of all other packets.
func filterHeld(fd int, seesHeader bool, held, other uint32) error {
	const loadMark, flags, syn = 0xfffff000 + 20, 13, 0x02 // the first is SKF_AD_OFF + SKF_AD_MARK
	findTCP := unix.SockFilter{Code: unix.BPF_LDX | unix.BPF_IMM}
	if seesHeader {
		findTCP.Code = unix.BPF_LDX | unix.BPF_B | unix.BPF_MSH
	}
	code := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: loadMark},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: heldMark, Jf: 4},
		findTCP,
		{Code: unix.BPF_LD | unix.BPF_B | unix.BPF_IND, K: flags},
		{Code: unix.BPF_JMP | unix.BPF_JSET | unix.BPF_K, K: syn, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: held},
		{Code: unix.BPF_RET | unix.BPF_K, K: other},
	}
	return unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: uint16(len(code)), Filter: &code[0]})
}

// divert installs these rules, for TCP and for UDP. The libraries for nftables import package net.
//
//	saddr OWN daddr != OWN, loopback or multicast  tproxy to RELAY  mark != gatewayMark  mark set heldMark
//	daddr . dport THROUGH                          the same
func (f family) divert(through []wire.Endpoint) error {
	size := uint32(len(f.own))
	header := func(offset, length uint32) []byte {
		return loadPayload(unix.NFT_PAYLOAD_NETWORK_HEADER, offset, length)
	}
	outward := slices.Concat(header(f.source, size), compare(unix.NFT_CMP_EQ, f.own), header(f.source+size, size), compare(unix.NFT_CMP_NEQ, f.own))
	if f == ipv4 {
		outward = slices.Concat(outward, header(f.source+size, 1), compare(unix.NFT_CMP_NEQ, "\x7f"), compare(unix.NFT_CMP_LT, "\xe0"))
	} else {
		outward = slices.Concat(outward, compare(unix.NFT_CMP_NEQ, loopback6), compare(unix.NFT_CMP_LT, "\xff"))
	}
	matches := [][]byte{outward}
	for _, at := range through {
		matches = append(matches, slices.Concat(header(f.source+size, size), compare(unix.NFT_CMP_EQ, at.IP),
			loadPayload(unix.NFT_PAYLOAD_TRANSPORT_HEADER, 2, 2), compare(unix.NFT_CMP_EQ, bigPort(at.Port))))
	}
	const tproxyFamily, tproxyAddress, tproxyPort = 1, 2, 3
	hand := slices.Concat(
		loadValue(unix.NFT_REG_1, f.relay), loadValue(unix.NFT_REG_2, bigPort(relayPort)),
		expression("tproxy", number(tproxyFamily, uint32(f.number)), number(tproxyAddress, unix.NFT_REG_1), number(tproxyPort, unix.NFT_REG_2)),
		meta(unix.NFT_META_MARK, unix.NFTA_META_DREG), compare(unix.NFT_CMP_NEQ, string(word(gatewayMark))),
		loadValue(unix.NFT_REG_1, string(word(heldMark))), meta(unix.NFT_META_MARK, unix.NFTA_META_SREG),
	)

	const name = "contain"
	create := func(what uint16, attributes ...[]byte) []byte {
		return netfilterMessage(unix.NFNL_SUBSYS_NFTABLES<<8|what, unix.NLM_F_CREATE|unix.NLM_F_APPEND, f.number, attributes...)
	}
	batch := slices.Concat(
		netfilterMessage(unix.NFNL_MSG_BATCH_BEGIN, 0, 0),
		create(unix.NFT_MSG_NEWTABLE, text(unix.NFTA_TABLE_NAME, name)),
		create(unix.NFT_MSG_NEWCHAIN, text(unix.NFTA_CHAIN_TABLE, name), text(unix.NFTA_CHAIN_NAME, name), text(unix.NFTA_CHAIN_TYPE, "filter"),
			nested(unix.NFTA_CHAIN_HOOK, number(unix.NFTA_HOOK_HOOKNUM, unix.NF_INET_PRE_ROUTING), number(unix.NFTA_HOOK_PRIORITY, 0))),
	)
	for _, match := range matches { // tproxy itself passes over all but TCP and UDP
		batch = append(batch, create(unix.NFT_MSG_NEWRULE, text(unix.NFTA_RULE_TABLE, name), text(unix.NFTA_RULE_CHAIN, name), nested(unix.NFTA_RULE_EXPRESSIONS, match, hand))...)
	}
	switch err := commit(append(batch, netfilterMessage(unix.NFNL_MSG_BATCH_END, 0, 0)...)); {
	case err == nil:
		return nil
	case errors.Is(err, unix.ENOENT):
		return errors.New("this kernel has no nft_tproxy module (CONFIG_NFT_TPROXY)")
	case errors.Is(err, unix.EPERM):
		return fmt.Errorf("cannot use nf_tables: %w", err)
	default:
		return fmt.Errorf("this kernel has no usable nf_tables module (CONFIG_NF_TABLES): %w", err)
	}
}

// commit has the kernel carry out a batch, to which it answers only if that fails.
func commit(batch []byte) error {
	// The socket is left open, since closing one waits for the kernel to tidy up after the batch.
	link, err := openNetlink(unix.NETLINK_NETFILTER)
	if err != nil {
		return err
	}
	if _, err := unix.Write(int(link), batch); err != nil {
		return err
	}
	var reply [unix.SizeofNlMsghdr + 4]byte
	if _, _, err := unix.Recvfrom(int(link), reply[:], unix.MSG_DONTWAIT); errors.Is(err, unix.EAGAIN) {
		return nil
	} else if err != nil {
		return err
	}
	return unix.Errno(-int32(binary.NativeEndian.Uint32(reply[unix.SizeofNlMsghdr:])))
}

func netfilterMessage(kind, flags uint16, family byte, attributes ...[]byte) []byte {
	message := slices.Concat(make([]byte, unix.SizeofNlMsghdr), []byte{family, unix.NFNETLINK_V0, 0, unix.NFNL_SUBSYS_NFTABLES}, slices.Concat(attributes...))
	binary.NativeEndian.PutUint32(message, uint32(len(message)))
	binary.NativeEndian.PutUint16(message[4:], kind)
	binary.NativeEndian.PutUint16(message[6:], unix.NLM_F_REQUEST|flags)
	return message
}

func expression(name string, attributes ...[]byte) []byte {
	return nested(unix.NFTA_LIST_ELEM, text(unix.NFTA_EXPR_NAME, name), nested(unix.NFTA_EXPR_DATA, attributes...))
}

// loadPayload, meta and compare use the first register.
func loadPayload(base, offset, length uint32) []byte {
	return expression("payload", number(unix.NFTA_PAYLOAD_DREG, unix.NFT_REG_1), number(unix.NFTA_PAYLOAD_BASE, base),
		number(unix.NFTA_PAYLOAD_OFFSET, offset), number(unix.NFTA_PAYLOAD_LEN, length))
}

func meta(key uint32, direction uint16) []byte {
	return expression("meta", number(unix.NFTA_META_KEY, key), number(direction, unix.NFT_REG_1))
}

func compare(operator uint32, value string) []byte {
	return expression("cmp", number(unix.NFTA_CMP_SREG, unix.NFT_REG_1), number(unix.NFTA_CMP_OP, operator),
		nested(unix.NFTA_CMP_DATA, attribute(unix.NFTA_DATA_VALUE, []byte(value))))
}

func loadValue(register uint32, value string) []byte {
	return expression("immediate", number(unix.NFTA_IMMEDIATE_DREG, register), nested(unix.NFTA_IMMEDIATE_DATA, attribute(unix.NFTA_DATA_VALUE, []byte(value))))
}

func nested(kind uint16, attributes ...[]byte) []byte {
	return attribute(kind|unix.NLA_F_NESTED, slices.Concat(attributes...))
}

func text(kind uint16, value string) []byte { return attribute(kind, []byte(value+"\x00")) }

func number(kind uint16, n uint32) []byte {
	return attribute(kind, binary.BigEndian.AppendUint32(nil, n))
}

func bigPort(port int) string { return string(binary.BigEndian.AppendUint16(nil, uint16(port))) }

// Serve makes sockets on request, until the other end of channel is closed.
func Serve(channel int) {
	defer unix.Close(channel)
	for answer(channel) == nil {
		continue
	}
}

// ServeOffers serves each channel that [Offer] sends to the inner end of a pair.
func ServeOffers(inner *os.File) error {
	offers, err := Open(inner)
	if err != nil {
		return err
	}
	go func() {
		for {
			if _, fd, err := offers.receive(); err != nil {
				return
			} else if fd >= 0 {
				go Serve(fd)
			}
		}
	}()
	return nil
}

// Offer returns a channel of the caller's own, by way of an outer end that many may share.
func Offer(shared *os.File) (*Channel, error) {
	outer, inner, err := Pair()
	if err != nil {
		return nil, err
	}
	defer inner.Close()
	if unix.Sendmsg(int(shared.Fd()), []byte{0}, unix.UnixRights(int(inner.Fd())), nil, unix.MSG_NOSIGNAL|unix.MSG_DONTWAIT) != nil {
		outer.Close()
		return nil, errors.New("its network does not answer")
	}
	return Open(outer)
}
