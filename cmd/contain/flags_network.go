package main

import (
	"errors"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/helper/gateway/rule"
)

// defineNetwork adds the settings of a sandbox's own network.
func defineNetwork(settings *pflag.FlagSet, sandbox *contain.Sandbox) {
	define(settings, &sandbox.AllowHosts, func(text string) ([]string, error) {
		_, err := rule.Parse(text)
		return append(sandbox.AllowHosts, text), err
	}, "allow-host", "let the sandbox connect to `HOST[:PORT]`: a name, *.name, an address or localhost (default ports 80 and 443); may be repeated")
	define(settings, &sandbox.Publish, func(text string) ([]contain.PublishedPort, error) {
		port, err := parsePublished(text)
		return append(sandbox.Publish, port), err
	}, "publish", "make a server in the sandbox reachable on localhost, at `[PORT:]PORT`: 8080:5173 is 8080 outside and 5173 inside; may be repeated")
}

func parsePublished(text string) (contain.PublishedPort, error) {
	outer, inner, both := strings.Cut(text, ":")
	if !both {
		inner = outer
	}
	outside, outsideErr := strconv.ParseUint(outer, 10, 16)
	inside, insideErr := strconv.ParseUint(inner, 10, 16)
	if outsideErr != nil || insideErr != nil || outside == 0 || inside == 0 {
		return contain.PublishedPort{}, errors.New("write a port from 1 to 65535, such as 5173, or the machine's port and then the sandbox's, such as 8080:5173")
	}
	return contain.PublishedPort{Outside: int(outside), Inside: int(inside)}, nil
}
