package sandbox

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/wire"
)

var errOff = errors.New("switched off")

func missing(d Decision) string {
	var names []string
	for _, gap := range d.Missing {
		names = append(names, string(gap.Protection))
	}
	return strings.Join(names, " ")
}

func TestDecide(t *testing.T) {
	type filter = wire.Filter
	for name, c := range map[string]struct {
		machine Machine
		policy  Policy
		missing string
		filter  filter
	}{
		"ABI 9": {Machine{Landlock: 9}, Policy{}, "", filter{Enabled: true}},
		"ABI 8": {Machine{Landlock: 8}, Policy{}, "", filter{Enabled: true, UnixSockets: true}},
		"ABI 2": {Machine{Landlock: 2}, Policy{}, "", filter{Enabled: true, UnixSockets: true}},
		"ABI 2, sockets waived": {
			Machine{Landlock: 2}, Policy{Sandbox: config.Sandbox{Waive: []string{"unix-sockets"}}}, "", filter{Enabled: true},
		},
		"ABI 2, a server": {Machine{Landlock: 2}, Policy{Sandbox: config.Sandbox{ListenUnix: true}}, "", filter{Enabled: true, Connect: true}},
		"ABI 2, a server with a network": {
			Machine{Landlock: 2}, Policy{Sandbox: config.Sandbox{ListenUnix: true, HostNetwork: true}}, "unix-sockets", filter{Enabled: true},
		},
		"ABI 2, a server with allowed hosts": {
			Machine{Landlock: 2}, Policy{Sandbox: config.Sandbox{ListenUnix: true, AllowHosts: []string{"example.com"}}}, "unix-sockets", filter{Enabled: true},
		},
		"ABI 9, no namespaces": {
			Machine{Landlock: 9, NoNamespaces: errOff}, Policy{}, "metadata", filter{Enabled: true, Internet: true},
		},
		"ABI 6, no namespaces, a network": {
			Machine{Landlock: 6, NoNamespaces: errOff}, Policy{Sandbox: config.Sandbox{HostNetwork: true}}, "metadata", filter{Enabled: true, UnixSockets: true},
		},
		"ABI 2, no namespaces": {
			Machine{Landlock: 2, NoNamespaces: errOff}, Policy{},
			"write metadata signals", filter{Enabled: true, Internet: true, UnixSockets: true},
		},
		"waiving Unix sockets exposes abstract ones": {
			Machine{Landlock: 5, NoNamespaces: errOff}, Policy{Sandbox: config.Sandbox{Waive: []string{"unix-sockets"}}},
			"metadata network signals", filter{Enabled: true, Internet: true},
		},
		"no Landlock": {Machine{}, Policy{}, "write", filter{Enabled: true, UnixSockets: true}},
		"no seccomp":  {Machine{Landlock: 9, NoSeccomp: errOff}, Policy{}, "network cgroup privileges terminal", filter{}},
		"nothing": {
			Machine{NoSeccomp: errOff, NoNamespaces: errOff}, Policy{}, strings.Join(Names(Protections()), " "), filter{},
		},
	} {
		if d := Decide(c.machine, c.policy, nil); missing(d) != c.missing || d.Filter != c.filter {
			t.Errorf("%s: missing %q with %+v, want %q with %+v", name, missing(d), d.Filter, c.missing, c.filter)
		}
	}
}

// On every machine and under every set of waivers, each protection is accounted
// for once, and none counts as waived that the caller did not name.
func TestDecideAccountsForEverything(t *testing.T) {
	all := Protections()
	for abi := range 12 {
		for lacks := range 4 {
			machine := Machine{Landlock: abi, NoSeccomp: []error{nil, errOff}[lacks&1], NoNamespaces: []error{nil, errOff}[lacks>>1]}
			for set := range 1 << len(all) {
				var policy Policy
				for i, p := range all {
					if set&(1<<i) != 0 {
						policy.Waive = append(policy.Waive, string(p))
					}
				}
				d := Decide(machine, policy, nil)
				seen := slices.Concat(d.Enforced, d.Waived)
				for _, gap := range d.Missing {
					seen = append(seen, gap.Protection)
				}
				unasked := slices.ContainsFunc(d.Waived, func(p Protection) bool { return !policy.Waives(p) })
				slices.Sort(seen)
				if unasked || !slices.Equal(seen, slices.Sorted(slices.Values(all))) {
					t.Fatalf("Decide(%v, waiving %v) = %+v", machine, policy.Waive, d)
				}
			}
		}
	}
}

func TestRefusalNamesCauseAndRemedy(t *testing.T) {
	machine := Machine{Landlock: 3, NoNamespaces: errOff}
	got := (&Refusal{machine, Decide(machine, Policy{}, nil).Missing}).Error()
	want := "the sandbox cannot enforce metadata (needs namespaces), signals (needs namespaces or Landlock ABI 6); " +
		"this machine has Landlock ABI 3, seccomp and no namespaces (switched off); to run anyway, waive metadata,signals"
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
