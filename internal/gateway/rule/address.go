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
	Metadata  Objection = "a cloud's metadata service"
	Private   Objection = "a private address, and only a pattern allows the name"
	Own       Objection = "this machine's own"
	NoHost    Objection = "no host's"
)

// Remedy returns the flag that overrules the objection to an address of name, or "" if none should.
func (o Objection) Remedy(name string, addr netip.Addr, port int) string {
	switch o {
	case Loopback, Own:
		return Remedy(addr.String(), port)
	case Private:
		return Remedy(name, port)
	default:
		return ""
	}
}

// Judge says why a connection to port must not go to addr, which DNS gave for an
// allowed name. Whoever controls that name could otherwise point it at the machine's own
// services, or at a cloud's metadata. Under a pattern, anyone who can get a name could
// point it into the machine's network. own is the machine's addresses.
func (s Set) Judge(name string, addr netip.Addr, port int, own []netip.Addr) Objection {
	if s.allowsAddress(addr, port) {
		return ""
	}
	named := slices.ContainsFunc(s, func(r Rule) bool { return r.Host == name && slices.Contains(r.Ports, port) })
	switch addr = reached(addr); {
	case IsMetadata(addr):
		return Metadata
	case addr.IsLoopback():
		return Loopback
	case addr.IsLinkLocalUnicast():
		return LinkLocal
	case !addr.IsGlobalUnicast(), addr.Is4() && addr.As4()[0] == 0:
		return NoHost
	case slices.ContainsFunc(own, func(a netip.Addr) bool { return a.Unmap().WithZone("") == addr }):
		return Own
	case !named && isPrivate(addr):
		return Private
	}
	return ""
}

// JudgeListed is [Set.Judge] for an address from /etc/hosts. That file is the machine's
// own word, but clouds list their metadata service in it.
func (s Set) JudgeListed(addr netip.Addr, port int) Objection {
	if IsMetadata(addr) && !s.allowsAddress(addr, port) {
		return Metadata
	}
	return ""
}

func (s Set) allowsAddress(addr netip.Addr, port int) bool {
	return s.Allows(addr.Unmap().WithZone("").String(), port)
}

// reached returns the address at which a connection to addr ends. NAT64 takes it to the IPv4 address within.
func reached(addr netip.Addr) netip.Addr {
	addr = addr.Unmap().WithZone("")
	if bytes := addr.As16(); within(addr, "64:ff9b::/96", "64:ff9b:1::/96") {
		return netip.AddrFrom4([4]byte(bytes[12:]))
	}
	return addr
}

func within(addr netip.Addr, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return netip.MustParsePrefix(prefix).Contains(addr) })
}

// isPrivate includes the space of carriers and VPNs, site-local addresses and a site's own NAT64.
func isPrivate(addr netip.Addr) bool {
	return addr.IsPrivate() || within(addr, "100.64.0.0/10", "192.0.0.0/24", "fec0::/10", "64:ff9b:1::/48")
}

// IsMetadata reports whether some cloud serves a machine's credentials or settings at addr.
func IsMetadata(addr netip.Addr) bool {
	return within(reached(addr),
		"169.254.169.254/32", "fe80::a9fe:a9fe/128", // most of them
		"169.254.170.0/24", "fd00:ec2::/64", // Amazon, with its containers
		"fd20:ce::254/128",                         // Google
		"168.63.129.16/32",                         // Azure
		"100.100.100.200/32",                       // Alibaba
		"169.254.0.23/32",                          // Tencent
		"100.96.0.96/32",                           // Volcengine
		"192.0.0.192/32", "fd00:c1::a9fe:a9fe/128", // Oracle
		"169.254.42.42/32", "fd00:42::42/128", // Scaleway
		"fd00:a9fe:a9fe::1/128", // Akamai
	)
}

// IsMetadataName reports whether a canonical name is that of a metadata service, which SDKs try unasked.
func IsMetadataName(name string) bool {
	return slices.Contains([]string{"metadata.google.internal", "metadata.goog", "metadata.tencentyun.com", "instance-data.ec2.internal"}, name)
}
