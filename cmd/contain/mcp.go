package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"syscall"

	"github.com/spf13/pflag"

	"github.com/contain/contain"
	"github.com/contain/contain/internal/second"
	"github.com/contain/contain/internal/settings"
	"github.com/contain/contain/internal/state/registry"
)

const mcpHelp = `
This is a Model Context Protocol server on standard input and output. Its tools
run commands, and read and write files, all in one sandbox that lasts as long as the
connection. The flags set that sandbox, and no tool call can widen it. Unless a
flag or a policy chooses another, it is --profile dev. This needs Linux.

Examples:
  contain mcp
  contain mcp --memory 4G --allow-host packages.example.com --overlay review
`

// unattended keeps tools from waiting for a person at a pager, an editor or a prompt for credentials.
var unattended = []string{
	"PAGER=cat", "GIT_PAGER=cat", "MANPAGER=cat", "SYSTEMD_PAGER=cat", "GH_PAGER=cat", "PSQL_PAGER=cat", "AWS_PAGER=",
	"EDITOR=false", "VISUAL=false", "GIT_EDITOR=true", // Git then keeps the message that it proposes
	"GIT_TERMINAL_PROMPT=0", "GCM_INTERACTIVE=never", "GH_PROMPT_DISABLED=1", "SSH_ASKPASS=false", "SSH_ASKPASS_REQUIRE=force",
	"PIP_NO_INPUT=1", "DEBIAN_FRONTEND=noninteractive",
}

func mcpCommand() command {
	return command{
		name:    "mcp",
		summary: "Serve an agent's commands in one sandbox, over MCP",
		help:    mcpHelp,
		define: func(flags *pflag.FlagSet) action {
			f := defineWorkload(flags, settings.MCP)
			return func(args []string) (status, error) { return serveMCP(f, args) }
		},
	}
}

// serveMCP starts a job that ends with this process, and then becomes the server. It returns only on failure.
func serveMCP(f *workloadFlags, args []string) (status, error) {
	if err := noArguments("mcp", args); err != nil {
		return 0, err
	}
	if runtime.GOOS != "linux" {
		return 0, fmt.Errorf("mcp needs Linux: %w", errors.ErrUnsupported)
	}
	server, err := second.Find()
	if err != nil {
		return 0, err
	}
	c, err := f.workload(&contain.Cmd{Empty: true})
	if err != nil {
		return 0, err
	}
	for _, name := range []string{c.ReportPath, c.EventsPath, c.SummaryPath, c.TimelinePath} {
		if isStdout(name) {
			return 0, fmt.Errorf("%s is the standard output, which carries the protocol; name a file", name)
		}
	}
	c.Name = cmp.Or(c.Name, "mcp-"+registry.NewID()[:6])
	c.Detach, c.LeasePID = true, os.Getpid()
	c.Variables.Set = slices.Concat(unattended, c.Variables.Set)
	if err := c.Start(); err != nil {
		return 0, err
	}
	return 0, &os.PathError{Op: "exec", Path: server, Err: syscall.Exec(server, []string{second.Name, second.MCP, c.Name}, second.Environ())}
}

func isStdout(name string) bool {
	file, err := os.Stat(name)
	stdout, _ := os.Stdout.Stat()
	return err == nil && os.SameFile(file, stdout)
}
