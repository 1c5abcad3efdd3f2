package sandbox

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/contain/contain/internal/config"
	"github.com/contain/contain/internal/gateway/inside"
	"github.com/contain/contain/internal/gateway/network"
	"github.com/contain/contain/internal/sandbox/explain"
	"github.com/contain/contain/internal/sandbox/guard"
	"github.com/contain/contain/internal/sandbox/layer"
	"github.com/contain/contain/internal/sandbox/profile"
	"github.com/contain/contain/internal/sys/account"
	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/sys/remedy"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// Plan plans a sandbox on this machine, for one launch. If a protection that was
// not waived cannot be given, the error is a [*Refusal].
func Plan(r Request) (_ Planned, err error) {
	policy := Policy{Sandbox: *r.Sandbox, Dir: r.Dir, Program: r.Path, Descriptions: r.Descriptions, scratch: r.Scratch}
	if err := checkWaivers(policy.Waive); err != nil {
		return Planned{}, err
	}
	if policy.user, err = account.Other(r.Sys); err != nil {
		return Planned{}, err
	}
	mounts, err := procfs.Mounts()
	if err != nil {
		return Planned{}, err
	}
	// A waiver says that the machine may lack something, so find out for sure what it has.
	machine := probe(len(policy.Waive) > 0, mounts)
	p := &Planned{}
	if p.Env, err = policy.applyProfile(network.WithSecretNames(r.Env, r.Sandbox), machine); err == nil {
		policy.planOverlay()
		err = p.fill(r, policy, machine, mounts)
	}
	if err == nil && !policy.HostNetwork {
		err = p.addNetwork(r)
	}
	if err != nil {
		p.close()
		return Planned{}, err
	}
	return *p, nil
}

func (p *Planned) close() {
	layer.Unlock(p.Isolation.Plan.LayerLock())
	p.Isolation.Plan.Close()
	for _, companion := range p.Companions {
		companion.Close()
	}
}

func (p *Planned) fill(r Request, policy Policy, machine Machine, mounts []procfs.Mount) (err error) {
	if r.PIDNamespace && machine.NoNamespaces != nil {
		return fmt.Errorf("a PID namespace was asked for: %w", machine.NoNamespaces)
	} else if policy.HasGateway() && machine.NoNamespaces != nil { // no waiver helps there
		return remedy.For(config.Unsupported("allowing hosts and publishing ports need a network namespace: "+machine.NoNamespaces.Error()),
			"see contain doctor for how to enable namespaces, or open the whole network with "+config.Name("Sandbox.HostNetwork"))
	}
	if policy.scratch, err = filepath.EvalSymlinks(policy.scratch); err != nil {
		return err
	}
	policy.env = p.Env
	layout, err := newLayout(policy, machine.NoNamespaces == nil)
	if err != nil {
		return err
	}
	// A sandbox that would write / is refused at once. Protecting it would touch every repository on the machine.
	if holes := layout.holes(mounts); slices.ContainsFunc(holes, func(g Gap) bool { return !policy.Waives(g.Protection) }) {
		return &Refusal{machine, Decide(machine, policy, holes).Missing}
	}
	if err := layout.protect(policy, machine.NoNamespaces == nil); err != nil {
		return err
	}
	p.Env = withDefaults(p.Env, layout.git.Env)
	tempDir, _, err := layout.resolve("/", r.TempDir)
	if err != nil {
		return fmt.Errorf("the sandbox's temporary directory: %w", err)
	}
	policy.protects = layout.needsMounts(machine.NoNamespaces == nil)
	decision := Decide(machine, policy, layout.holes(mounts))
	if len(decision.Missing) > 0 {
		return &Refusal{machine, decision.Missing}
	}

	s, shared := &wire.Sandbox{Dir: layout.dir, Filter: decision.Filter}, tempDir
	if machine.NoNamespaces == nil {
		s.NetworkNamespace = !policy.HostNetwork
		layout.decideTmp()
		s.Mounts, tempDir = layout.view(tempDir, r.TempDirShared)
		s.Grants = viewGrants(s.Mounts)
		if layout.gitCopies == gitInside {
			s.Mounts = append(s.Mounts, wire.Mount{Kind: wire.Writable, Target: gitInside, Source: layout.git.Copies})
			s.Grants = append(s.Grants, wire.Grant{Path: gitInside, Access: writeRights})
		}
		s.Guard = layout.guard(s.Mounts)
		layout.grantHome(s)
	}
	if err := layout.checkTmpSize(machine); err != nil {
		return err
	}
	if slices.Contains(layout.listed, "/etc") {
		s.Grants = append(s.Grants, wire.Grant{Path: "/etc", Access: listRight})
	}
	s.Grants = append(s.Grants, wire.Grant{Path: "/proc", Access: readRights})
	s.Grants = layout.grantTemp(s.Grants, tempDir, r.TempDirShared, shared)
	if machine.Landlock > 0 {
		if err := layout.addRuleset(s, machine.Landlock); err != nil {
			return err
		}
	}
	p.Env, p.Isolation = p.Env.With("TMPDIR", tempDir), wire.Isolation{
		Plan:        &wire.Plan{PIDNamespace: machine.NoNamespaces == nil, Sandbox: s},
		Protections: &report.Sandbox{Enforced: Names(decision.Enforced), Waived: Names(decision.Waived), Warnings: layout.warnings},
		Watch:       layout.watch(r.Empty),
	}
	p.Companions = append(p.Companions, wire.Companion{Role: guard.Role, Name: "guard of protected paths"})
	if policy.Overlay != "" {
		if err := layout.checkOverlay(machine, mounts); err != nil {
			return err
		}
		if err := layout.overlay(&p.Isolation, policy.Overlay); err != nil {
			return err
		}
	}
	if policy.Explain {
		watcher, err := layout.explain(r.Files, policy, machine, shared)
		if err != nil {
			return err
		}
		p.Isolation.Protections.Withheld = withheld(p.Env)
		s.Watched, p.Companions = &wire.Watched{Calls: explain.Calls()}, append(p.Companions, watcher)
	}
	return nil
}

func (p *Planned) addNetwork(r Request) error {
	s := p.Isolation.Plan.Sandbox
	planned, err := network.Plan(r.Config, s, p.Env)
	s.Network, p.Network, p.Isolation.Protections.Published = planned.Inside, planned.Host, planned.Published
	if planned.Gateway == nil {
		return err
	}
	if i := planned.Gateway.Interception; i != nil {
		s.Mounts = append(s.Mounts, wire.Mount{Kind: wire.Memory, Target: inside.Dir})
		s.Grants = append(s.Grants, wire.Grant{Path: inside.Dir, Access: readRights | connectRight})
		p.Env = network.Impose(p.Env, i.Imposed)
	}
	for _, c := range p.Companions {
		if e := c.Explain; e != nil { // the gateway names what it refuses
			e.NoInternet, e.Readable = false, append(e.Readable, inside.Dir)
		}
	}
	p.Companions, p.Env = append(p.Companions, planned.Companion()), network.WithoutProxy(p.Env)
	return err
}

// applyProfile finds what the profile adds to the policy, and returns env with its variables.
func (p *Policy) applyProfile(env config.Env, machine Machine) (config.Env, error) {
	if p.Profile == "" {
		return env, nil
	}
	means := profile.Means{Mounts: machine.NoNamespaces == nil && !p.opensHome()}
	found, err := profile.Resolve(p.Profile, cmp.Or(p.Workspace, p.Dir), env, p.Write, p.user, means)
	if err != nil {
		return nil, err
	}
	p.found, p.Workspace = *found, found.Workspace
	env = withDefaults(env, found.Env)
	if search, ok := env.Lookup("PATH"); ok && found.Path != "" {
		env = env.With("PATH", search+":"+found.Path)
	}
	return env, nil
}

// withDefaults returns env with those of the entries that it has no value for.
func withDefaults(env config.Env, entries []string) config.Env {
	for _, entry := range entries {
		name, value, _ := strings.Cut(entry, "=")
		if _, given := env.Lookup(name); !given {
			env = env.With(name, value)
		}
	}
	return env
}

// withheld names the caller's variables that env lacks.
func withheld(env config.Env) (names []string) {
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		if _, given := env.Lookup(name); !given {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// home returns the home directory of the workload's user.
func (p *Policy) home() string {
	if p.user != nil {
		return p.user.Home
	}
	return os.Getenv("HOME")
}

// viewGrants opens the file systems that exist only inside the sandbox.
func viewGrants(mounts []wire.Mount) []wire.Grant {
	grants := []wire.Grant{{Path: "/", Access: listRight}} // whatever can be seen may be listed
	for _, m := range mounts {
		switch m.Kind {
		case wire.Terminals:
			grants = append(grants, wire.Grant{Path: m.Target, Access: deviceRights})
		case wire.Memory:
			grants = append(grants, wire.Grant{Path: m.Target, Access: writeRights})
		default:
		}
	}
	return grants
}

// checkWaivers rejects a name that is no protection's.
func checkWaivers(waived []string) error {
	all := append(Protections(), DenyWrite, Hide)
	for _, p := range waived {
		if !slices.Contains(all, Protection(p)) {
			return fmt.Errorf("cannot waive %q: the protections are %s", p, strings.Join(Names(all), ", "))
		}
	}
	return nil
}
