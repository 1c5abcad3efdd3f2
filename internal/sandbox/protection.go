// Package sandbox is the half of the sandbox that runs in the host. It finds out
// what the kernel offers, decides which protections that gives, and writes the
// [wire.Plan] that the supervisor carries out.
package sandbox

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/gateway/network"
	"github.com/contain/contain/internal/sandbox/profile"
	"github.com/contain/contain/internal/sys/account"
	"github.com/contain/contain/internal/wire"
)

// A Protection is one promise that a sandbox makes, under its public name.
type Protection string

// The protections.
const (
	Read        Protection = "read"
	Write       Protection = "write"
	Metadata    Protection = "metadata"
	Network     Protection = "network"
	UnixSockets Protection = "unix-sockets"
	Cgroup      Protection = "cgroup"
	Signals     Protection = "signals"
	Trace       Protection = "trace"
	Privileges  Protection = "privileges"
	Terminal    Protection = "terminal"

	// These two are called for only by a denied path that lies inside an opened one.
	DenyWrite Protection = "deny-write"
	Hide      Protection = "hide"
)

// Protections lists those of every sandbox, in the order of reports.
func Protections() []Protection {
	return []Protection{Read, Write, Metadata, Network, UnixSockets, Cgroup, Signals, Trace, Privileges, Terminal}
}

// A Request is a workload that is to have a sandbox.
type Request struct {
	*config.Config
	Files   []*os.File // the leader's
	TempDir string
	Scratch string // an empty directory that lasts as long as the workload, which is not shown it
	// TempDirShared says that TempDir must have the same path inside as outside.
	TempDirShared bool
	// Descriptions is the directory of what a restart runs. It need not exist.
	Descriptions string
}

// Planned is a sandbox's part in a workload's plan. Its files are the caller's to close.
type Planned struct {
	Isolation  wire.Isolation
	Companions []wire.Companion
	Env        config.Env
	Network    *network.Network // the host's way in, or nil
}

// Waives reports whether the workload may run without protection.
func (p Policy) Waives(protection Protection) bool {
	return slices.Contains(p.Waive, string(protection))
}

// A Policy is what a sandbox is to open and to protect.
type Policy struct {
	config.Sandbox
	Dir     string // the workload's working directory; empty for the host's
	Program string // relative to Dir
	// Descriptions is read-only, whatever is opened.
	Descriptions string

	user     *account.Account //nolint:unused // on Linux, the workload's, or nil if that is the caller
	found    profile.Settings //nolint:unused // what the profile adds, on Linux
	env      config.Env       //nolint:unused // the workload's, on Linux
	scratch  string           //nolint:unused // as in the Request
	protects []Protection     // DenyWrite and Hide, if they are called for
}

// A Machine says which protections this machine can give.
type Machine struct {
	Landlock     int   // the usable ABI version; 0 for none
	NoSeccomp    error // why there is no seccomp filter, if there is none
	NoNamespaces error // why there are no namespaces, if there are none
}

// The Landlock ABI versions that brought what the sandbox uses.
const (
	abiFiles       = 1
	abiRefer       = 2
	abiTruncate    = 3
	abiIoctl       = 5
	abiScopes      = 6
	abiUnixSockets = 9
)

// A Decision sorts the protections that a policy calls for.
type Decision struct {
	Enforced []Protection
	Waived   []Protection
	Missing  []Gap // neither given nor waived; any one is a refusal
	Filter   wire.Filter
}

// A Gap is a protection that cannot be given, and why.
type Gap struct {
	Protection Protection
	Reason     string
}

// Decide works out what machine can give of policy. Each of holes is a protection
// that the policy's own paths defeat. A waiver only permits a gap: a protection
// that can be given is, unless that would take refusing every Unix socket.
func Decide(machine Machine, policy Policy, holes []Gap) Decision {
	d := Decision{Filter: chooseFilter(machine, policy)}
	for _, p := range append(Protections(), DenyWrite, Hide) {
		if p == Network && policy.HostNetwork || (p == DenyWrite || p == Hide) && !slices.Contains(policy.protects, p) {
			continue
		}
		reason := machine.lacks(p, d.Filter)
		if i := slices.IndexFunc(holes, func(g Gap) bool { return g.Protection == p }); i >= 0 {
			reason = holes[i].Reason
		}
		switch {
		case reason == "":
			d.Enforced = append(d.Enforced, p)
		case policy.Waives(p):
			d.Waived = append(d.Waived, p)
		default:
			d.Missing = append(d.Missing, Gap{p, reason})
		}
	}
	return d
}

func chooseFilter(machine Machine, policy Policy) wire.Filter {
	if machine.NoSeccomp != nil {
		return wire.Filter{}
	}
	f := wire.Filter{Enabled: true, Internet: !policy.HostNetwork && machine.NoNamespaces != nil}
	switch {
	case machine.Landlock >= abiUnixSockets || policy.Waives(UnixSockets):
	case !policy.ListenUnix:
		f.UnixSockets = true
	case !policy.HostNetwork && len(policy.AllowHosts) == 0 && !policy.Intercepts(): // which would be no network without connect
		f.Connect = true
	}
	return f
}

// lacks says what the machine would need in order to give p, or "" if it can.
func (m Machine) lacks(p Protection, f wire.Filter) string {
	namespaces := m.NoNamespaces == nil
	socketsRefused := f.UnixSockets || f.Connect
	if needsFilter := p == Network || p == Cgroup || p == Privileges || p == Terminal; needsFilter && !f.Enabled {
		return "needs seccomp"
	}
	either := func(abi int) string {
		if namespaces || m.Landlock >= abi {
			return ""
		}
		return fmt.Sprintf("needs namespaces or Landlock ABI %d", abi)
	}
	switch p {
	case Read, Trace, Cgroup, Privileges:
		return either(abiFiles)
	case Write:
		if m.Landlock < abiFiles { // a read-only mount does not stop writes to a FIFO or a device
			return "needs Landlock"
		}
		return either(abiTruncate)
	case Metadata, DenyWrite, Hide:
		if !namespaces {
			return "needs namespaces"
		}
	case Network:
		if !socketsRefused { // that leaves abstract sockets
			return either(abiScopes)
		}
	case UnixSockets:
		if !socketsRefused && m.Landlock < abiUnixSockets {
			return fmt.Sprintf("needs Landlock ABI %d, or a seccomp filter that refuses them", abiUnixSockets)
		}
	case Signals:
		if !namespaces && !f.Enabled {
			return "needs namespaces or seccomp"
		}
		return either(abiScopes)
	case Terminal:
	}
	return ""
}

// A Refusal is the error for a sandbox that would be weaker than was asked.
type Refusal struct {
	Machine Machine
	Missing []Gap
}

func (r *Refusal) Error() string {
	var gaps, names []string
	for _, gap := range r.Missing {
		gaps = append(gaps, fmt.Sprintf("%s (%s)", gap.Protection, gap.Reason))
		names = append(names, string(gap.Protection))
	}
	return fmt.Sprintf("the sandbox cannot enforce %s; this machine has %s; to run anyway, waive %s",
		strings.Join(gaps, ", "), r.Machine, strings.Join(names, ","))
}

// Is reports that a refusal matches [errors.ErrUnsupported].
func (*Refusal) Is(target error) bool { return target == errors.ErrUnsupported }

func (m Machine) String() string {
	has := []string{"no Landlock", "seccomp", "namespaces"}
	if m.Landlock > 0 {
		has[0] = fmt.Sprintf("Landlock ABI %d", m.Landlock)
	}
	for i, err := range []error{m.NoSeccomp, m.NoNamespaces} {
		if err != nil {
			has[i+1] = fmt.Sprintf("no %s (%v)", has[i+1], err)
		}
	}
	return has[0] + ", " + has[1] + " and " + has[2]
}

// Names returns the protections' names, in a slice that is never nil.
func Names(protections []Protection) []string {
	names := make([]string, len(protections))
	for i, p := range protections {
		names[i] = string(p)
	}
	return names
}

// RefusesUnixSockets reports whether, on this machine, the workload could not even send to one of its own.
func RefusesUnixSockets(s *config.Sandbox) bool {
	if (Policy{Sandbox: *s}).Waives(UnixSockets) {
		return false
	}
	machine, ok := Probe()
	return ok && Decide(machine, Policy{}, nil).Filter.UnixSockets
}
