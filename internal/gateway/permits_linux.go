package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/gateway/inside"
	"github.com/contain/contain/internal/gateway/rule"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// permits is the rules, which can be replaced while the sandbox runs.
type permits struct{ set atomic.Pointer[rule.Set] }

func newPermits(rules rule.Set) *permits {
	p := new(permits)
	p.set.Store(&rules)
	return p
}

func (p *permits) now() rule.Set { return *p.set.Load() }

// A listener takes the workload's connections to one allowed port.
type listener struct {
	*source
	to *destination
}

// permit carries out a change, wholly or not at all.
func (g *gateway) permit(change *wire.Permit) *wire.Permitted {
	g.names.mu.Lock() // so that no name gets its listeners meanwhile
	defer g.names.mu.Unlock()
	before := g.rules.now()
	after, err := g.changed(before, change)
	if err == nil {
		if err = g.enforce(after); err != nil {
			_ = g.enforce(before) // which only closes what has just been opened
		}
	}
	if err != nil {
		return &wire.Permitted{Refusal: err.Error()}
	}
	g.tally.forgetVerdicts()
	for _, host := range change.Allow {
		g.tally.record(report.Event{Kind: report.EventPermissionGranted, Host: host})
	}
	for _, host := range change.Revoke {
		g.tally.record(report.Event{Kind: report.EventPermissionRevoked, Host: host})
	}
	return &wire.Permitted{Hosts: after.Strings()}
}

func (g *gateway) changed(rules rule.Set, change *wire.Permit) (rule.Set, error) {
	more, err := rule.ParseAll(change.Allow)
	if err != nil {
		return nil, err
	}
	if host, found := more.SSH(); found && g.noSSH {
		return nil, fmt.Errorf("cannot allow %s: %w", host, errSSH)
	}
	for _, r := range more {
		if !rule.IsLoopback(r.Host) && g.outside.badProxy != nil {
			return nil, g.outside.badProxy
		}
		for _, port := range r.Ports {
			if rule.IsLoopback(r.Host) && slices.Contains(g.services.inside, port) {
				return nil, fmt.Errorf("cannot allow %s: inside the sandbox that port is the workload's own", rule.Join(r.Host, port))
			}
		}
	}
	if rules, err = rules.With(more); err != nil {
		return nil, err
	}
	return rules.Without(change.Revoke)
}

// enforce makes rules the ones in force: it listens for what they allow, and ends all else.
// The caller holds the lock of the names.
func (g *gateway) enforce(rules rule.Set) error {
	g.rules.set.Store(&rules)
	g.mu.Lock()
	for at, l := range g.listeners {
		if !rules.Allows(l.to.host, l.to.port) {
			l.file.Close()
			delete(g.listeners, at)
			g.sources = slices.DeleteFunc(slices.Clone(g.sources), func(s *source) bool { return s == l.source })
		}
	}
	g.mu.Unlock()
	for _, l := range g.links.all() {
		if l.to != nil && !rules.Allows(l.to.host, l.to.port) {
			l.sever()
		}
	}
	for _, at := range rules.Addresses() {
		host := addressHost(rules, at)
		if name, taken := g.names.byAddr[at.Addr()]; taken {
			return fmt.Errorf("cannot allow %s: inside the sandbox it stands for %s", host, name)
		}
		if err := g.listen(host, at.Addr(), []int{int(at.Port())}); err != nil && !errors.Is(err, unix.EAFNOSUPPORT) {
			return fmt.Errorf("cannot allow %s: %w", host, err)
		}
	}
	for name, addr := range g.names.byName {
		if err := g.listen(name, addr, rules.Ports(name)); err != nil {
			return fmt.Errorf("cannot allow %s: %w", name, err)
		}
	}
	return nil
}

// addressHost returns the host that the workload means by an allowed address.
func addressHost(rules rule.Set, at netip.AddrPort) string {
	host := at.Addr().String()
	if rule.IsLoopback(host) && rules.Allows(rule.Localhost, int(at.Port())) {
		return rule.Localhost
	}
	return host
}

// sever resets a link that is no longer allowed. What it held is not a loss, since someone asked for that.
func (l *link) sever() {
	l.failing.Do(func() {})
	l.severed.Store(true)
	reset(l.inner)
	if l.connected.Load() {
		reset(l.outer)
	}
	l.nudge()
}

// listen has connections to the ports of addr, inside, go to host. It does all of that or nothing.
func (g *gateway) listen(host string, addr netip.Addr, ports []int) error {
	family := unix.AF_INET6
	if addr.Is4() {
		family = unix.AF_INET
	}
	opened := map[netip.AddrPort]int{}
	for _, port := range ports {
		at := netip.AddrPortFrom(addr, uint16(port))
		if g.listens(at) {
			continue
		}
		fd, err := g.inside.Socket(family)
		if err == nil {
			opened[at] = fd
			err = inside.Relisten(fd, wire.Endpoint{IP: string(addr.AsSlice()), Port: port})
		}
		if err != nil {
			for _, fd := range opened {
				unix.Close(fd)
			}
			return fmt.Errorf("port %d cannot be opened in the sandbox: %w", port, cmp.Or(errors.Unwrap(err), err))
		}
	}
	for at, fd := range opened {
		g.serve(fd, host, at)
	}
	return nil
}

func (g *gateway) listens(at netip.AddrPort) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.listeners[at].source != nil
}
