package network

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/gateway/inside"
	"github.com/contain/contain/internal/gateway/rule"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// PlanPrivate fills in the network of a private workload, and returns the settings
// of its gateway. The files in both are the caller's to close, even after an error.
func PlanPrivate(c *config.Config, p *wire.Namespaces) (settings *wire.Gateway, err error) {
	settings = &wire.Gateway{Open: true}
	if c.Ready != nil {
		if _, err := readyPort(c.Ready.HTTP); err != nil {
			return settings, err
		}
	}
	ports, err := checkPublished(c.Private.Publish, func(int) error { return nil })
	if err != nil {
		return settings, err
	}
	// The wanted numbers come first, so that a stand-in takes none of them.
	var moved []int
	for i, port := range ports {
		if err := publishWhole(settings, port); c.Private.AnyPort && errors.Is(err, unix.EADDRINUSE) {
			moved = append(moved, i)
		} else if err != nil {
			return settings, err
		}
	}
	for _, i := range moved {
		if err := publishNearby(settings, &ports[i]); err != nil {
			return settings, err
		}
	}
	resolver, _ := os.ReadFile("/etc/resolv.conf") // with none, resolvers ask the loopback
	addresses, _ := os.ReadFile("/proc/net/if_inet6")
	lowest, _ := os.ReadFile("/proc/sys/net/ipv4/ip_unprivileged_port_start")
	p.Published, p.LowestPort, p.IPv6 = ports, string(lowest), hasGlobalAddress(string(addresses))
	for _, at := range loopbackServices(string(resolver), c.Env) {
		if at.Addr().Is4() || len(addresses) > 0 {
			p.Through = append(p.Through, wire.Endpoint{IP: string(at.Addr().AsSlice()), Port: int(at.Port())})
		}
	}
	p.Offers, p.Offered, err = inside.Pair()
	return settings, err
}

// publishWhole keeps neither address if one cannot be had.
func publishWhole(settings *wire.Gateway, port report.PublishedPort) error {
	before := len(settings.Published)
	err := publish(settings, port)
	if err != nil {
		for _, p := range settings.Published[before:] {
			p.Listener.Close()
		}
		settings.Published = settings.Published[:before]
	}
	return err
}

// publishNearby takes the next port that is free, as dev servers do.
func publishNearby(settings *wire.Gateway, port *report.PublishedPort) (err error) {
	const tries, lowest, highest = 1000, 1024, 65535
	for range tries {
		port.Outside = max(port.Outside%highest+1, lowest)
		if err = publishWhole(settings, *port); !errors.Is(err, unix.EADDRINUSE) {
			break
		}
	}
	return err
}

// hasGlobalAddress reads /proc/net/if_inet6.
func hasGlobalAddress(table string) bool {
	const scope, global = 3, "00"
	return slices.ContainsFunc(strings.Split(table, "\n"), func(line string) bool {
		fields := strings.Fields(line)
		return len(fields) > scope && fields[scope] == global
	})
}

// loopbackServices lists what the way out needs of the machine's loopback: the name servers and the proxies there.
func loopbackServices(resolver string, env []string) (services []netip.AddrPort) {
	const dnsPort = 53
	var servers []string
	for line := range strings.Lines(resolver) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[0] == "nameserver" {
			servers = append(servers, fields[1])
		}
	}
	add := func(host string, port uint16) {
		var addrs []netip.Addr
		if addr, err := netip.ParseAddr(host); err == nil && addr.IsLoopback() {
			addrs = append(addrs, addr.Unmap())
		} else if strings.EqualFold(host, rule.Localhost) || addr.IsUnspecified() {
			addrs = rule.Loopbacks()
		}
		for _, addr := range addrs {
			if at := netip.AddrPortFrom(addr, port); !slices.Contains(services, at) {
				services = append(services, at)
			}
		}
	}
	if len(servers) == 0 {
		servers = []string{rule.Localhost}
	}
	for _, server := range servers {
		add(server, dnsPort)
	}
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		if !namesProxy(name) || strings.EqualFold(name, "no_proxy") {
			continue
		}
		if !strings.Contains(value, "://") {
			value = "http://" + value
		}
		if proxy, err := url.Parse(value); err == nil {
			if port, err := strconv.ParseUint(proxy.Port(), 10, 16); err == nil {
				add(proxy.Hostname(), uint16(port))
			}
		}
	}
	return services
}

// DialPrivate connects to a port on the loopback of the private workload that offers leads to.
func DialPrivate(ctx context.Context, offers *os.File, port int) (net.Conn, error) {
	channel, err := inside.Offer(offers)
	if err != nil {
		return nil, err
	}
	defer channel.Close()
	return (&Network{channel}).Dial(ctx, port)
}
