package network

import (
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/gateway/rule"
	"github.com/contain/contain/internal/sys/remedy"
	"github.com/contain/contain/report"
)

// readyPort returns the port in a readiness URL, or 0 if there is none.
func readyPort(address string) (int, error) {
	target, err := url.Parse(address)
	if err != nil || address == "" {
		return 0, nil //nolint:nilerr // package ready has judged its form
	}
	host, _ := rule.Claimed(target.Host)
	if !rule.IsLoopback(host) && !strings.HasSuffix(host, "."+rule.Localhost) && host != "0.0.0.0" {
		return 0, remedy.For(errors.New("the readiness URL of a sandbox or a private workload must lead to its own loopback"), "write one like http://localhost:3000/health")
	}
	port, _ := strconv.Atoi(target.Port())
	return port, nil
}

func checkWeb(s *config.Sandbox) (rule.Web, error) {
	web, err := rule.ParseWeb(s.Secrets, s.AllowHTTP, s.AllowPush)
	if err == nil && len(web.Refs) > 0 && len(web.Hosts()) == 0 {
		err = remedy.For(errors.New("pushes can be judged only at a host whose requests are read"),
			"name it with "+config.Name("Sandbox.Secrets")+" or "+config.Name("Sandbox.AllowHTTP"))
	}
	return web, err
}

// check returns the rules, and the published ports with none left out or repeated.
func check(s *config.Sandbox, web rule.Web) (rules rule.Set, ports []report.PublishedPort, err error) {
	if rules, err = rule.ParseAll(s.AllowHosts); err != nil {
		return nil, nil, err
	}
	if rules, err = rules.With(web.Hosts()); err != nil {
		return nil, nil, err
	}
	if host, found := rules.SSH(); found && s.SSHAgent && len(web.Refs) > 0 {
		return nil, nil, fmt.Errorf("with %s, SSH to %s could push to any ref, whatever %s says; leave out one of the three",
			config.Name("Sandbox.SSHAgent"), host, config.Name("Sandbox.AllowPush"))
	}
	ports, err = checkPublished(s.Publish, func(inside int) error {
		if inside < 1024 {
			return fmt.Errorf("a sandbox has no privilege to listen on port %d; have the server use one from 1024 up", inside)
		} else if rules.Allows("127.0.0.1", inside) || rules.Allows("::1", inside) {
			return fmt.Errorf("inside the sandbox, port %d already leads to the machine's", inside)
		}
		return nil
	})
	return rules, ports, err
}

func checkPublished(wanted []report.PublishedPort, checkInside func(port int) error) (ports []report.PublishedPort, err error) {
	if len(wanted) > MaxPublished {
		return nil, fmt.Errorf("%d ports are published, and the most is %d", len(wanted), MaxPublished)
	}
	taken := map[int]int{}
	for _, p := range wanted {
		if p.Outside == 0 {
			p.Outside = p.Inside
		}
		switch earlier := taken[p.Outside]; {
		case min(p.Inside, p.Outside) < 1 || max(p.Inside, p.Outside) > 65535:
			err = errors.New("a port is a number from 1 to 65535")
		case earlier == p.Inside:
			continue
		case earlier != 0:
			err = fmt.Errorf("it already leads to port %d", earlier)
		default:
			err = checkInside(p.Inside)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot publish port %d: %w", p.Outside, err)
		}
		taken[p.Outside], ports = p.Inside, append(ports, p)
	}
	return ports, nil
}
