// Package network is the host's part in a sandbox's network: it checks the
// settings, takes the published ports, and plans the gateway.
package network

import (
	"cmp"
	"os"
	"slices"
	"strings"

	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// MaxPublished is the most ports that a sandbox may publish.
const MaxPublished = 256

// Planned is a network's part in a workload's plan.
type Planned struct {
	Inside    *wire.Network // for the sandbox's init; nil if it has nothing to do
	Gateway   *wire.Gateway // nil if there is none
	Published []report.PublishedPort
	Host      *Network
}

// variable prefers the name in lower case, as curl does.
func variable(name string) string { return cmp.Or(os.Getenv(strings.ToLower(name)), os.Getenv(name)) }

// WithoutProxy returns env without the proxy variables that came from the caller's
// own. A sandbox could not reach that proxy, and must not have its password.
func WithoutProxy(env []string) []string {
	proxy := variable("HTTPS_PROXY")
	return slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		name, value, _ := strings.Cut(entry, "=")
		return namesProxy(name) && value == os.Getenv(name) || value == proxy && strings.Contains(value, "@")
	})
}

// namesProxy knows the usual variables, and the forms that npm, Yarn, pip and Cargo give them. GOPROXY is another thing.
func namesProxy(name string) bool {
	name = strings.ToLower(name)
	return slices.Contains([]string{"all_proxy", "ftp_proxy", "no_proxy", "npm_config_proxy", "pip_proxy"}, name) ||
		strings.HasSuffix(name, "http_proxy") || strings.HasSuffix(name, "https_proxy")
}
