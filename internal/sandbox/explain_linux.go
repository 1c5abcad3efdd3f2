package sandbox

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/contain/contain/internal/sandbox/explain"
	"github.com/contain/contain/internal/sys/descriptor"
	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/wire"
)

// explain returns the companion that says what the sandbox refuses. files are the leader's.
func (l *layout) explain(files []*os.File, policy Policy, machine Machine, tempDir string) (wire.Companion, error) {
	if err := canWatch(machine); err != nil {
		return wire.Companion{}, fmt.Errorf("refusals cannot be explained here: %w: %w", err, errors.ErrUnsupported)
	}
	e := &wire.Explain{
		Hidden: l.hidden, Frozen: l.frozen, Home: policy.home(), Writable: []string{tempDir, l.gitCopies},
		Namespaces: machine.NoNamespaces == nil, PrivateTmp: machine.NoNamespaces == nil && !l.sharesTmp,
		NoInternet:        !policy.HostNetwork && !policy.HasGateway(), // which names what it refuses itself
		UnixSocketsWaived: machine.Landlock < abiUnixSockets,
	}
	for _, o := range l.openings {
		if o.access == readable && o.layer == "" {
			e.Readable = append(e.Readable, o.path)
		} else {
			e.Writable = append(e.Writable, o.path)
		}
	}
	for _, dir := range l.private {
		e.Private = append(e.Private, dir.Path)
	}
	inherited, err := descriptor.Surviving()
	e.Withheld = slices.DeleteFunc(inherited, func(fd int) bool { return fd < len(files) && files[fd] != nil })
	return wire.Companion{Role: explain.Role, Name: "watcher of refusals", Explain: e}, err
}

// canWatch reports why the paths in the workload's calls could not be read, if they could not.
func canWatch(machine Machine) error {
	if machine.NoSeccomp != nil {
		return machine.NoSeccomp
	}
	text, _ := procfs.ReadFile("/proc/sys/kernel/yama/ptrace_scope")
	if scope := strings.TrimSpace(string(text)); scope == "3" || scope > "0" && machine.NoNamespaces != nil && os.Geteuid() != 0 {
		return fmt.Errorf("kernel.yama.ptrace_scope is %s", scope)
	}
	return nil
}
