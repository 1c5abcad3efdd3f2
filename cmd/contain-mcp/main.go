// Contain-mcp is the second program of contain, which runs it for all that needs
// net/http, TLS or the Model Context Protocol. Those packages would slow the start
// of every "contain run".
//
// Its first argument names a role.
package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/contain/contain/internal/agent"
	"github.com/contain/contain/internal/gateway/intercept"
	"github.com/contain/contain/internal/host/ready"
	"github.com/contain/contain/internal/second"
	"github.com/contain/contain/internal/sys/printable"
	_ "github.com/contain/contain/readytls" // for the probe
)

// version is set by the linker in a release.
var version string

// A role is one job of this program.
type role struct {
	args int // how many follow its name
	run  func(args []string) error
}

var roles = map[string]role{
	second.MCP:   {1, func(args []string) error { return agent.Serve(args[0], cmp.Or(version, "devel")) }},
	second.Probe: {0, func([]string) error { return ready.ServeProbe() }},

	second.Authority: {0, func([]string) error { return intercept.ServeAuthority(os.Stdin, os.Stdout) }},
	second.Gateway:   {0, func([]string) error { return intercept.ServeGateway() }},
}

func main() {
	err := errors.New(second.Name + ` is run by the contain of its own version, as for "contain mcp"; see: contain help mcp`)
	if len(os.Args) > 1 {
		if r, ok := roles[os.Args[1]]; ok && len(os.Args[2:]) == r.args {
			err = r.run(os.Args[2:])
		}
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "contain:", printable.Escape(err.Error()))
		os.Exit(125)
	}
}
