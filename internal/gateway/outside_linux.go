package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/contain/contain/internal/gateway/rule"
)

const (
	dialPatience = 30 * time.Second
	// nextAddressDelay is the head start of each of a host's addresses over the next (RFC 8305).
	nextAddressDelay = 250 * time.Millisecond
	// lookUpLife is how long a look-up serves, so that a burst of connections makes one.
	lookUpLife = time.Second
)

// A destination is an allowed port of one host.
type destination struct {
	host string
	port int

	mu     sync.Mutex
	addrs  []netip.Addr // that have been judged
	err    error
	expiry time.Time
}

// A badAnswer is the error for a name that points where it must not.
type badAnswer struct {
	source    string
	addr      netip.Addr
	objection rule.Objection
}

func (b badAnswer) Error() string {
	return fmt.Sprintf("%s gives its address as %s, which is %s", b.source, b.addr, b.objection)
}

// outside makes connections on the machine's network.
type outside struct {
	rules      *permits
	proxy      *proxy
	badProxy   error // why the caller's cannot be used, which matters once a host needs it
	hosts, dns net.Resolver
}

func newOutside(rules *permits, proxyURL, noProxy string) *outside {
	o := &outside{rules: rules}
	o.dns.PreferGo, o.hosts.PreferGo = true, true
	o.hosts.Dial = func(context.Context, string, string) (net.Conn, error) { return nil, errors.ErrUnsupported } // which leaves /etc/hosts
	o.proxy, o.badProxy = newProxy(proxyURL, noProxy)
	return o
}

func (o *outside) dial(to *destination) (socket, error) {
	ctx, cancel := context.WithTimeout(context.Background(), dialPatience)
	defer cancel()
	if o.proxy.serves(to) {
		return o.proxy.dial(ctx, to)
	}
	addrs, err := o.addresses(ctx, to)
	if err != nil {
		return nil, err
	}
	return dialAny(ctx, addrs, to.port)
}

// addresses returns the very ones that are dialled, so an answer that changes is judged again.
func (o *outside) addresses(ctx context.Context, to *destination) ([]netip.Addr, error) {
	to.mu.Lock()
	defer to.mu.Unlock()
	if time.Now().After(to.expiry) {
		to.addrs, to.err = o.lookUp(ctx, to.host, to.port)
		to.expiry = time.Now().Add(lookUpLife)
	}
	return to.addrs, to.err
}

func (o *outside) lookUp(ctx context.Context, host string, port int) ([]netip.Addr, error) {
	if addr, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{addr}, nil
	} else if host == rule.Localhost {
		return rule.Loopbacks(), nil
	}
	if addrs, err := o.hosts.LookupNetIP(ctx, "ip", host); err == nil {
		if addrs = slices.DeleteFunc(addrs, func(a netip.Addr) bool { return a.Unmap().IsUnspecified() }); len(addrs) == 0 {
			return nil, errors.New("/etc/hosts blocks it")
		}
		return sift("/etc/hosts", addrs, func(addr netip.Addr) rule.Objection { return o.rules.now().JudgeListed(addr, port) })
	}
	name := host
	if strings.Contains(host, ".") {
		host += "." // or the search domains would make other names of it
	}
	answers, err := o.dns.LookupNetIP(ctx, "ip", host)
	if failure, ok := errors.AsType[*net.DNSError](err); ok {
		return nil, errors.New("it cannot be looked up: " + failure.Err)
	} else if err != nil {
		return nil, err
	}
	own, err := ownAddresses()
	if err != nil {
		return nil, err
	}
	return sift("DNS", answers, func(addr netip.Addr) rule.Objection { return o.rules.now().Judge(name, addr, port, own) })
}

// sift returns the answers to which there is no objection, or else the first objection.
func sift(source string, answers []netip.Addr, judge func(netip.Addr) rule.Objection) (addrs []netip.Addr, err error) {
	for _, addr := range answers {
		if objection := judge(addr); objection == "" {
			addrs = append(addrs, addr)
		} else if err == nil {
			err = badAnswer{source, addr.Unmap(), objection}
		}
	}
	if len(addrs) == 0 {
		return nil, cmp.Or(err, errors.New("it has no address"))
	}
	return addrs, nil
}

func ownAddresses() (own []netip.Addr, err error) {
	addresses, err := net.InterfaceAddrs()
	for _, address := range addresses {
		if network, ok := address.(*net.IPNet); ok {
			addr, _ := netip.AddrFromSlice(network.IP)
			own = append(own, addr)
		}
	}
	return own, err
}

// dialAny returns the first connection that can be made, so that an address which never answers costs little.
func dialAny(ctx context.Context, addrs []netip.Addr, port int) (socket, error) {
	if len(addrs) == 1 {
		return dialOne(ctx, addrs[0], port)
	}
	type attempt struct {
		conn socket
		err  error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	attempts := make(chan attempt)
	var first error
	for waiting, running := alternate(addrs), 0; len(waiting) > 0 || running > 0; {
		var next <-chan time.Time
		if len(waiting) > 0 {
			go func(addr netip.Addr) {
				conn, err := dialOne(ctx, addr, port)
				select {
				case attempts <- attempt{conn, err}:
				case <-ctx.Done():
					if err == nil {
						conn.Close()
					}
				}
			}(waiting[0])
			waiting, running, next = waiting[1:], running+1, time.After(nextAddressDelay)
		}
		select {
		case a := <-attempts:
			if a.err == nil {
				return a.conn, nil
			}
			running, first = running-1, cmp.Or(first, a.err)
		case <-next:
		case <-ctx.Done():
			return nil, errors.New("it does not answer")
		}
	}
	return nil, first
}

// alternate returns at most 8 addresses, with the families taking turns.
func alternate(addrs []netip.Addr) (mixed []netip.Addr) {
	const most = 8
	for rest, ipv4 := slices.Clone(addrs), addrs[0].Unmap().Is4(); len(rest) > 0 && len(mixed) < most; ipv4 = !ipv4 {
		i := max(slices.IndexFunc(rest, func(a netip.Addr) bool { return a.Unmap().Is4() == ipv4 }), 0)
		mixed = append(mixed, rest[i])
		rest = slices.Delete(rest, i, i+1)
	}
	return mixed
}

func dialOne(ctx context.Context, addr netip.Addr, port int) (socket, error) {
	conn, err := new(net.Dialer).DialTCP(ctx, "tcp", netip.AddrPort{}, netip.AddrPortFrom(addr.Unmap(), uint16(port)))
	if err != nil {
		return nil, brief(err)
	}
	return conn, nil
}

// brief drops the addresses from a network error.
func brief(err error) error {
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		return failure.Err
	}
	return err
}
