package network

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/gateway"
	"github.com/contain/contain/internal/gateway/inside"
	"github.com/contain/contain/internal/gateway/rule"
	"github.com/contain/contain/internal/second"
	"github.com/contain/contain/internal/sys/remedy"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// A Network is a host's way into a sandbox's. The nil Network is none.
type Network struct{ channel *inside.Channel }

// Plan plans the network of c's sandbox. One with a name gets a gateway even
// if it is allowed no host, where it can use one, since it may be allowed some later.
// The files in the result are the caller's to close, even after an error.
func Plan(c *config.Config, box *wire.Sandbox, env config.Env) (p Planned, err error) {
	namespace := box.NetworkNamespace
	hasGateway := c.Sandbox.HasGateway() || (c.Name != "" && namespace && !box.Filter.Connect)
	want := cmp.Or(c.Ready, &config.Readiness{})
	if !namespace && (want.HTTP != "" || len(want.Ports) > 0) {
		return p, remedy.For(errors.New("a port or URL cannot be reached in a sandbox that has no namespaces, and so no network"),
			"give it the machine's with "+config.Name("Sandbox.HostNetwork")+", or wait for a line of output")
	}
	port, err := readyPort(want.HTTP)
	if err != nil || (!hasGateway && want.HTTP == "") {
		return p, err
	}
	if p.Inside = (&wire.Network{}); hasGateway {
		var web rule.Web
		if web, err = checkWeb(c.Sandbox); err == nil {
			err = p.addGateway(c, web, append(slices.Clone(want.Ports), port))
		}
		if err == nil && c.Sandbox.Intercepts() {
			err = p.addInterception(c, box, web, env)
		}
	}
	if err != nil || want.HTTP == "" {
		return p, err
	}
	outer, inner, err := inside.Pair()
	if err != nil {
		return p, err
	}
	p.Inside.Host = inner
	channel, err := inside.Open(outer)
	p.Host = &Network{channel}
	return p, err
}

// Companion returns the gateway as the supervisor starts it.
func (p *Planned) Companion() wire.Companion {
	c := wire.Companion{Role: gateway.Role, Name: "network gateway", Gateway: p.Gateway}
	if p.Program != "" {
		c.Program, c.Role = p.Program, second.Gateway
	}
	return c
}

func (p *Planned) addGateway(c *config.Config, web rule.Web, ownPorts []int) error {
	rules, ports, err := check(c.Sandbox, web)
	if err != nil {
		return err
	}
	network, settings := p.Inside, &wire.Gateway{Allow: rules.Strings(), OwnPorts: ownPorts, Audited: c.EventsPath != ""}
	p.Gateway, p.Published = settings, ports
	settings.Proxy, settings.NoProxy = variable("HTTPS_PROXY"), variable("NO_PROXY")
	if slices.ContainsFunc(rules, func(r rule.Rule) bool { return !rule.IsLoopback(r.Host) }) {
		if err := gateway.CheckProxy(settings.Proxy); err != nil {
			return err
		}
	}
	for _, port := range ports {
		settings.OwnPorts = append(settings.OwnPorts, port.Inside)
		if err := publish(settings, port); err != nil {
			return err
		}
	}
	for _, at := range rules.Addresses() {
		network.Listen = append(network.Listen, wire.Endpoint{IP: string(at.Addr().AsSlice()), Port: int(at.Port())})
	}
	network.Files = resolverFiles(rules)
	settings.Inside, network.Gateway, err = inside.Pair()
	return err
}

// publish takes a port on both loopback addresses, since "localhost" may mean either.
func publish(settings *wire.Gateway, port report.PublishedPort) error {
	for _, addr := range rule.Loopbacks() {
		family := unix.AF_INET6
		if addr.Is4() {
			family = unix.AF_INET
		}
		fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		if err == nil {
			settings.Published = append(settings.Published, wire.Publication{Listener: os.NewFile(uintptr(fd), "listener"), Port: port.Inside})
			_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1) // or the last run's connections would hold it for a minute
			err = inside.Listen(fd, wire.Endpoint{IP: string(addr.AsSlice()), Port: port.Outside})
		}
		other := fmt.Sprintf("choose another for the machine's side, as in %s PORT:%d", config.Name("Sandbox.Publish"), port.Inside)
		switch {
		case err == nil, addr.Is6() && errors.Is(err, unix.EAFNOSUPPORT):
		case errors.Is(err, unix.EADDRINUSE):
			return remedy.For(fmt.Errorf("cannot publish port %d: %w", port.Outside, unix.EADDRINUSE), other)
		case errors.Is(err, unix.EACCES):
			return remedy.For(fmt.Errorf("cannot publish port %d, which needs privilege", port.Outside), other)
		default:
			return fmt.Errorf("cannot publish port %d: %w", port.Outside, err)
		}
	}
	return nil
}

// resolverFiles returns what makes every resolver ask the gateway. The machine's
// hosts would give addresses that mean nothing inside, and its other sources would not ask at all.
func resolverFiles(rules rule.Set) []wire.Text {
	hosts := "127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n"
	own, _ := os.Hostname()
	if name, ok := rule.Name(own); ok && name != rule.Localhost && len(rules.Ports(name)) == 0 {
		hosts += "127.0.0.1 " + name + "\n"
	}
	servers := "nameserver 127.0.0.1\n"
	if strings.Contains(own, ".") { // or its domain would be tried after each name that is refused
		servers += "search .\n"
	}
	sources := "hosts: files dns\n"
	machine, _ := os.ReadFile("/etc/nsswitch.conf")
	for line := range strings.Lines(string(machine)) {
		if database, _, _ := strings.Cut(line, ":"); strings.TrimSpace(database) != "hosts" {
			sources += line
		}
	}
	return []wire.Text{
		{Path: "/etc/resolv.conf", Content: servers},
		{Path: "/etc/hosts", Content: hosts},
		{Path: "/etc/nsswitch.conf", Content: sources},
	}
}

// Dial connects to a port on the sandbox's loopback.
func (n *Network) Dial(ctx context.Context, port int) (net.Conn, error) {
	// The init of a paused sandbox does not answer, and the caller must not wait for it.
	type dialled struct {
		conn net.Conn
		err  error
	}
	result := make(chan dialled)
	go func() {
		var d dialled
		file, err := n.channel.Dial(port)
		if d.err = err; err == nil {
			d.conn, d.err = net.FileConn(file)
			file.Close()
		}
		select {
		case result <- d:
		case <-ctx.Done():
			if d.err == nil {
				d.conn.Close()
			}
		}
	}()
	select {
	case d := <-result:
		return d.conn, d.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Close ends the host's part.
func (n *Network) Close() {
	if n != nil {
		n.channel.Close()
	}
}
