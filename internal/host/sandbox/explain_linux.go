package sandbox

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/contain/contain/internal/helper/explain"
	"github.com/contain/contain/internal/sys/descriptor"
	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/wire"
)

// explain adds the companion that says what the sandbox refuses.
func (l *layout) explain(start *wire.Start, policy Policy, host Host, tempDir string) error {
	if err := canWatch(host); err != nil {
		return fmt.Errorf("refusals cannot be explained here: %w: %w", err, errors.ErrUnsupported)
	}
	s := start.Isolation.Plan.Sandbox
	e := &wire.Explain{
		Hidden: l.hidden, Frozen: l.frozen, Home: policy.home(), Writable: []string{tempDir},
		Namespaces: host.NoNamespaces == nil, PrivateTmp: host.NoNamespaces == nil && !l.sharesTmp,
		NoInternet:        !policy.HostNetwork && !policy.hasGateway(), // which names what it refuses itself
		UnixSocketsWaived: host.Landlock < abiUnixSockets,
	}
	for _, o := range l.openings {
		if o.access == readable {
			e.Readable = append(e.Readable, o.path)
		} else {
			e.Writable = append(e.Writable, o.path)
		}
	}
	inherited, err := descriptor.Surviving()
	if err != nil {
		return err
	}
	e.Withheld = slices.DeleteFunc(inherited, func(fd int) bool { return fd < len(start.Files) && start.Files[fd] != nil })
	s.Watched = &wire.Watched{Calls: explain.Calls()}
	start.Companions = append(start.Companions, wire.Companion{Role: explain.Role, Name: "watcher of refusals", Explain: e})
	return nil
}

// canWatch reports why the paths in the workload's calls could not be read, if they could not.
func canWatch(host Host) error {
	if host.NoSeccomp != nil {
		return host.NoSeccomp
	}
	text, _ := procfs.ReadFile("/proc/sys/kernel/yama/ptrace_scope")
	if scope := strings.TrimSpace(string(text)); scope == "3" || scope > "0" && host.NoNamespaces != nil && os.Geteuid() != 0 {
		return fmt.Errorf("kernel.yama.ptrace_scope is %s", scope)
	}
	return nil
}
