package rule

import (
	"net/netip"
	"slices"
)

// Loopbacks lists the addresses of localhost.
func Loopbacks() []netip.Addr {
	return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}
}

func broadcast() netip.Addr { return netip.AddrFrom4([4]byte{255, 255, 255, 255}) }

// An Objection is why an answer from DNS is not followed. The empty one is none.
type Objection string

// The objections.
const (
	Loopback  Objection = "a loopback address"
	LinkLocal Objection = "a link-local address"
	Own       Objection = "this machine's own"
	NoHost    Objection = "no host's"
)

// Judge says why a connection to port must not go to addr, which DNS gave for an
// allowed name. Whoever controls that name could otherwise point it at the
// machine's own services, or at a cloud's metadata. own is the machine's addresses.
func (s Set) Judge(addr netip.Addr, port int, own []netip.Addr) Objection {
	addr = addr.Unmap().WithZone("")
	if s.Allows(addr.String(), port) {
		return ""
	}
	if bytes := addr.As16(); netip.MustParsePrefix("64:ff9b::/96").Contains(addr) { // NAT64 takes it to the IPv4 address within
		addr = netip.AddrFrom4([4]byte(bytes[12:]))
	}
	switch {
	case addr.IsLoopback():
		return Loopback
	case addr.IsLinkLocalUnicast():
		return LinkLocal
	case !addr.IsGlobalUnicast(), addr.Is4() && addr.As4()[0] == 0:
		return NoHost
	case slices.ContainsFunc(own, func(a netip.Addr) bool { return a.Unmap().WithZone("") == addr }):
		return Own
	}
	return ""
}
