// Package rule decides which hosts a sandbox may reach. It makes no system call.
package rule

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

// MaxRules is the most hosts that a sandbox may be allowed.
const MaxRules = 1024

// Localhost is the name of the machine's loopback, of either family.
const Localhost = "localhost"

// The ports of a rule that names none.
const (
	HTTPPort  = 80
	HTTPSPort = 443
)

const (
	maxName  = 253
	maxLabel = 63
)

// A Rule allows one host, or the names beneath one.
type Rule struct {
	Host  string // a name, "*." and a name, or an address; all in canonical form
	Ports []int
}

// Parse reads HOST[:PORT].
func Parse(text string) (Rule, error) {
	if strings.Contains(text, "://") {
		return Rule{}, notURL(text)
	}
	if len(text) > 4*maxName {
		return Rule{}, fmt.Errorf("cannot allow %.40q…: it is longer than any name", text)
	}
	r, err := parse(text)
	if err != nil {
		return Rule{}, fmt.Errorf("cannot allow %q: %w", text, err)
	}
	return r, nil
}

// notURL says what to write instead. It does not repeat the URL, which may hold a password.
func notURL(text string) error {
	write := "packages.example.com"
	if u, err := url.Parse(text); err == nil {
		if _, err := parse(u.Host); err == nil {
			write = u.Host
		}
	}
	return errors.New("an allowed host is not a URL: write " + write)
}

var errEverything = errors.New("it would match every host; name each host, such as '*.example.com', or give the sandbox the machine's network with --network host")

func parse(text string) (Rule, error) {
	if prefix, err := netip.ParsePrefix(text); err == nil && prefix.Bits() == 0 {
		return Rule{}, errEverything
	} else if err == nil {
		return Rule{}, errors.New("a range cannot be allowed; write each address")
	}
	if strings.ContainsAny(text, "/@, ") {
		return Rule{}, errors.New("write one host alone, such as example.com or example.com:8443")
	}
	r := Rule{Ports: []int{HTTPPort, HTTPSPort}}
	host, port, hasPort := split(text)
	if hasPort {
		number, err := strconv.ParseUint(port, 10, 16)
		if err != nil || number == 0 {
			return Rule{}, errors.New("its port must be a number from 1 to 65535")
		}
		r.Ports = []int{int(number)}
	}
	var err error
	r.Host, err = parseHost(host)
	return r, err
}

// split separates a port, and takes the brackets off an IPv6 address.
func split(text string) (host, port string, hasPort bool) {
	if inner, rest, closed := strings.Cut(text, "]"); closed && strings.HasPrefix(inner, "[") && strings.Contains(inner, ":") {
		if port, hasPort = strings.CutPrefix(rest, ":"); hasPort || rest == "" {
			return inner[1:], port, hasPort
		}
	}
	if strings.Count(text, ":") != 1 {
		return text, "", false
	}
	return strings.Cut(text, ":")
}

func parseHost(host string) (string, error) {
	if addr, err := netip.ParseAddr(host); err == nil {
		switch plain := addr.Unmap(); {
		case plain.IsUnspecified():
			return "", errors.New("it is no host's address; for a service of this machine write localhost:PORT")
		case addr.Zone() != "" || plain.IsMulticast() || plain == broadcast() || (plain.Is6() && plain.IsLinkLocalUnicast()):
			return "", errors.New("a sandbox cannot connect to that kind of address")
		default:
			return plain.String(), nil
		}
	}
	if host != "" && strings.Trim(host, "*.") == "" && strings.Contains(host, "*") {
		return "", errEverything
	}
	name, wild := strings.CutPrefix(host, "*.")
	if strings.Contains(name, "*") || strings.HasPrefix(name, ".") {
		return "", errors.New("a pattern is written '*.example.com'")
	}
	if strings.ContainsFunc(name, func(r rune) bool { return r >= utf8.RuneSelf }) {
		var err error
		if name, err = idna.New(idna.MapForLookup(), idna.BidiRule(), idna.StrictDomainName(false)).ToASCII(name); err != nil {
			return "", errors.New("it is not a valid international name")
		}
	}
	name, ok := Name(name)
	switch {
	case !ok:
		return "", errors.New("write a name, '*.name', an address or localhost, and then :PORT if it is not 80 or 443")
	case wild:
		return "*." + name, nil
	}
	return name, nil
}

// Name returns a DNS name in canonical form, and reports whether it can be a host's.
func Name(text string) (string, bool) {
	name := []byte(strings.TrimSuffix(text, "."))
	if len(name) > maxName {
		return text, false
	}
	length, numeric := 0, true
	for i, c := range name {
		switch length++; {
		case c == '.' && length > 1:
			length, numeric = 0, true
		case length > maxLabel:
			return text, false
		case 'A' <= c && c <= 'Z':
			name[i], numeric = c-'A'+'a', false
		case 'a' <= c && c <= 'z', c == '-', c == '_':
			numeric = false
		case c < '0' || c > '9':
			return text, false
		}
	}
	return string(name), !numeric // a resolver takes "127.1" for an address
}

// Claimed returns, in canonical form, the host in a Host header or a TLS server name.
func Claimed(text string) (host string, ok bool) {
	host, port, _ := split(text)
	if strings.Trim(port, "0123456789") != "" {
		return text, false
	}
	if addr, err := netip.ParseAddr(host); err == nil && addr.Zone() == "" {
		return addr.Unmap().String(), true
	}
	return Name(host)
}

// Join returns HOST:PORT.
func Join(host string, port int) string {
	if strings.Contains(host, ":") {
		host = "[" + host + "]"
	}
	return host + ":" + strconv.Itoa(port)
}

// Remedy returns the flag that allows a canonical host, or "" if none does. A port of 0 is unknown.
func Remedy(host string, port int) string {
	switch _, err := parseHost(host); {
	case err != nil:
		return ""
	case port != 0 && port != HTTPPort && port != HTTPSPort, port != 0 && IsLoopback(host):
		if host = Join(host, port); host[0] == '[' {
			host = "'" + host + "'"
		}
	case host[0] == '-':
		return "--allow-host=" + host
	}
	return "--allow-host " + host
}

// IsLoopback reports whether a canonical host is one that localhost stands for.
func IsLoopback(host string) bool { return host == Localhost || host == "127.0.0.1" || host == "::1" }

// matches reports whether the rule is about a canonical host.
func (r Rule) matches(host string) bool {
	if suffix, wild := strings.CutPrefix(r.Host, "*"); wild {
		return strings.HasSuffix(host, suffix) // with its dot, and no address ends in a name
	}
	return r.Host == host || (r.Host == Localhost && IsLoopback(host))
}

// A Set is all that a sandbox is allowed. Its methods take hosts in canonical form.
type Set []Rule

// ParseAll reads a list of HOST[:PORT].
func ParseAll(texts []string) (Set, error) {
	if len(texts) > MaxRules {
		return nil, fmt.Errorf("%d hosts are allowed, and the most is %d; use a pattern such as '*.example.com'", len(texts), MaxRules)
	}
	set := make(Set, len(texts))
	for i, text := range texts {
		var err error
		if set[i], err = Parse(text); err != nil {
			return nil, err
		}
	}
	return set, nil
}

// Find returns the first rule that allows a port of host.
func (s Set) Find(host string, port int) (Rule, bool) {
	for _, r := range s {
		if r.matches(host) && slices.Contains(r.Ports, port) {
			return r, true
		}
	}
	return Rule{}, false
}

// Allows reports whether any rule allows a port of host.
func (s Set) Allows(host string, port int) bool {
	_, ok := s.Find(host, port)
	return ok
}

// Ports lists the allowed ports of host.
func (s Set) Ports(host string) (ports []int) {
	for _, r := range s {
		if r.matches(host) {
			ports = append(ports, r.Ports...)
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}

// Addresses lists what a workload may connect to with no look-up.
func (s Set) Addresses() (all []netip.AddrPort) {
	for _, r := range s {
		addrs := Loopbacks()
		if addr, err := netip.ParseAddr(r.Host); err == nil {
			addrs = []netip.Addr{addr}
		} else if r.Host != Localhost {
			continue
		}
		for _, addr := range addrs {
			for _, port := range r.Ports {
				all = append(all, netip.AddrPortFrom(addr, uint16(port)))
			}
		}
	}
	slices.SortFunc(all, netip.AddrPort.Compare)
	return slices.Compact(all)
}

// Strings returns the set as a list that [ParseAll] reads, in order and with no repeats.
func (s Set) Strings() []string {
	texts := []string{}
	for _, r := range s {
		if slices.Equal(r.Ports, []int{HTTPPort, HTTPSPort}) {
			texts = append(texts, r.Host)
			continue
		}
		for _, port := range r.Ports {
			texts = append(texts, Join(r.Host, port))
		}
	}
	slices.Sort(texts)
	return slices.Compact(texts)
}

// With returns the union of two sets.
func (s Set) With(more Set) (Set, error) { return ParseAll(slices.Concat(s, more).Strings()) }

// Without returns s less each HOST[:PORT], where a host with no port stands for all of its
// ports. It is an error if one is not allowed now, or would still be.
func (s Set) Without(texts []string) (Set, error) {
	var revoked Set
	rest := slices.Clone(s)
	for _, text := range texts {
		gone, err := parse(text)
		if err != nil {
			return nil, fmt.Errorf("cannot revoke %.300q: %w", text, err)
		}
		if _, _, hasPort := split(text); !hasPort {
			gone.Ports = s.Ports(gone.Host)
		}
		if !slices.ContainsFunc(gone.Ports, func(port int) bool { return s.Allows(gone.Host, port) }) {
			return nil, fmt.Errorf("cannot revoke %s: it is not allowed", text)
		}
		for i, r := range rest {
			if gone.matches(r.Host) { // so a pattern takes the names beneath it along
				rest[i].Ports = slices.DeleteFunc(slices.Clone(r.Ports), func(port int) bool { return slices.Contains(gone.Ports, port) })
			}
		}
		revoked = append(revoked, gone)
	}
	for _, gone := range revoked {
		for _, port := range gone.Ports {
			if wider, still := rest.Find(gone.Host, port); still {
				return nil, fmt.Errorf("cannot revoke %s alone: %s allows it, so revoke that", gone.Host, wider.Host)
			}
		}
	}
	return slices.DeleteFunc(rest, func(r Rule) bool { return len(r.Ports) == 0 }), nil
}
