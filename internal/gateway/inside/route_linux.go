package inside

import (
	"encoding/binary"
	"errors"
	"slices"

	"golang.org/x/sys/unix"
)

// The sandbox's own addresses. With only loopback ones, getaddrinfo(3) under
// AI_ADDRCONFIG would take it to have no network.
const (
	Own4 = "\xc6\x12\x00\x01"                                                 // 198.18.0.1
	Own6 = "\x20\x01\x00\x02\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x01" // 2001:2::1
)

// loopbackIndex is the interface's number in every namespace.
const loopbackIndex = 1

// route makes every address local for TCP, so that the gateway can listen at any
// and see a connection to any other refused. For the rest it stays unreachable.
func route(family byte) error {
	own, loopback, loopbackBits := Own4, "\x7f\x00\x00\x00", byte(8)
	if family == unix.AF_INET6 {
		own, loopback, loopbackBits = Own6, loopback6, 128
	}
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	bits, link := byte(8*len(own)), netlink(fd)

	address := append([]byte{family, bits, unix.IFA_F_NODAD, unix.RT_SCOPE_UNIVERSE}, word(loopbackIndex)...)
	if err := link.ask(unix.RTM_NEWADDR, address, attribute(unix.IFA_LOCAL, []byte(own))); err != nil {
		return err
	}
	everything := []byte{family, 0, 0, 0, unix.RT_TABLE_LOCAL, unix.RTPROT_BOOT, unix.RT_SCOPE_HOST, unix.RTN_LOCAL, 0, 0, 0, 0}
	if err := link.ask(unix.RTM_NEWROUTE, everything, attribute(unix.RTA_OIF, word(loopbackIndex)), attribute(unix.RTA_PREFSRC, []byte(own))); err != nil {
		return err
	}

	// Three narrow rules replace the one by which all traffic uses the local table.
	rule := func(request uint16, priority uint32, bits byte, match []byte) error {
		header := []byte{family, bits, 0, 0, unix.RT_TABLE_LOCAL, 0, 0, unix.FR_ACT_TO_TBL, 0, 0, 0, 0}
		return link.ask(request, header, attribute(unix.FRA_PRIORITY, word(priority)), match)
	}
	err = rule(unix.RTM_NEWRULE, 1, 0, attribute(unix.FRA_IP_PROTO, []byte{unix.IPPROTO_TCP}))
	if errors.Is(err, unix.EOPNOTSUPP) || errors.Is(err, unix.EAFNOSUPPORT) {
		return nil // a kernel with no rules drops the rest on the loopback instead
	}
	return errors.Join(err,
		rule(unix.RTM_NEWRULE, 2, loopbackBits, attribute(unix.FRA_DST, []byte(loopback))),
		rule(unix.RTM_NEWRULE, 3, bits, attribute(unix.FRA_DST, []byte(own))),
		rule(unix.RTM_DELRULE, 0, 0, nil))
}

// A netlink is a socket for rtnetlink(7).
type netlink int

func (n netlink) ask(request uint16, parts ...[]byte) error {
	order := binary.NativeEndian
	flags := uint16(unix.NLM_F_REQUEST | unix.NLM_F_ACK)
	if request != unix.RTM_DELRULE {
		flags |= unix.NLM_F_CREATE
	}
	message := append(make([]byte, unix.SizeofNlMsghdr), slices.Concat(parts...)...)
	order.PutUint32(message, uint32(len(message)))
	order.PutUint16(message[4:], request)
	order.PutUint16(message[6:], flags)
	if _, err := unix.Write(int(n), message); err != nil {
		return err
	}
	var reply [unix.SizeofNlMsghdr + 4]byte // the rest repeats the request
	if _, err := unix.Read(int(n), reply[:]); err != nil {
		return err
	}
	if errno := -int32(order.Uint32(reply[unix.SizeofNlMsghdr:])); errno != 0 {
		return unix.Errno(errno)
	}
	return nil
}

func attribute(kind uint16, value []byte) []byte {
	data := binary.NativeEndian.AppendUint16(nil, uint16(unix.SizeofRtAttr+len(value)))
	data = append(binary.NativeEndian.AppendUint16(data, kind), value...)
	return append(data, make([]byte, -len(data)&3)...)
}

func word(n uint32) []byte { return binary.NativeEndian.AppendUint32(nil, n) }
