package gateway

import (
	"errors"
	"net/netip"
	"sync"

	"github.com/contain/contain/internal/gateway/inside"
)

var (
	errNotAllowed   = errors.New("not allowed")
	errTooManyNames = errors.New("too many names have been looked up")
)

// names gives each allowed name an address inside the sandbox, for good. They
// come from 198.18.0.0/15, which is set aside for benchmarks: some clients refuse
// a public name that has a loopback address.
type names struct {
	rules  *permits
	listen func(host string, addr netip.Addr, ports []int) error

	mu     sync.Mutex
	room   int // for listeners
	last   netip.Addr
	byName map[string]netip.Addr
	byAddr map[netip.Addr]string
}

func newNames(rules *permits, room int, listen func(string, netip.Addr, []int) error) *names {
	own, _ := netip.AddrFromSlice([]byte(inside.Own4))
	return &names{rules: rules, listen: listen, room: room, last: own, byName: map[string]netip.Addr{}, byAddr: map[netip.Addr]string{}}
}

// address returns that of a canonical name, which answers from then on.
func (n *names) address(name string) (netip.Addr, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	ports := n.rules.now().Ports(name)
	switch addr, known := n.byName[name]; {
	case len(ports) == 0:
		return netip.Addr{}, errNotAllowed
	case known:
		return addr, nil
	case len(ports) > n.room:
		return netip.Addr{}, errTooManyNames
	}
	addr := n.last.Next()
	for len(n.rules.now().Ports(addr.String())) > 0 { // it is allowed as itself
		addr = addr.Next()
	}
	if err := n.listen(name, addr, ports); err != nil {
		return netip.Addr{}, err
	}
	n.room, n.last, n.byName[name], n.byAddr[addr] = n.room-len(ports), addr, addr, name
	return addr, nil
}

// host returns what the workload means by addr.
func (n *names) host(addr netip.Addr) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	if name, ok := n.byAddr[addr]; ok {
		return name
	}
	return addr.String()
}
