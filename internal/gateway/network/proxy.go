package network

import (
	"cmp"
	"os"
	"slices"
	"strings"
)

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
