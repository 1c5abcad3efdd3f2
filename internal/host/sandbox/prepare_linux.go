package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"

	"github.com/contain/contain/internal/host/profile"
	"github.com/contain/contain/internal/sys/account"
	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// Apply plans a sandbox on this machine, for one launch. If a protection that was
// not waived cannot be given, the error is a [*Refusal].
func Apply(start *wire.Start, policy Policy) (err error) {
	if err := checkWaivers(policy.Waive); err != nil {
		return err
	}
	if policy.TmpSize < 0 {
		return errors.New("TmpSize is negative")
	}
	if policy.user, err = account.Other(start.Sys); err != nil {
		return err
	}
	if err := policy.applyProfile(start); err != nil {
		return err
	}
	policy.planOverlay()
	layout, err := newLayout(policy)
	if err != nil {
		return err
	}
	tempDir, _, err := layout.resolve("/", policy.TempDir)
	if err != nil {
		return fmt.Errorf("the sandbox's temporary directory: %w", err)
	}
	mounts, err := procfs.Mounts()
	if err != nil {
		return err
	}
	// A waiver says that the machine may lack something, so find out for sure what it has.
	host := probe(len(policy.Waive) > 0, mounts)
	if policy.PIDNamespace && host.NoNamespaces != nil {
		return fmt.Errorf("a PID namespace was asked for: %w", host.NoNamespaces)
	}
	if err := policy.checkNetwork(host); err != nil {
		return err
	}
	policy.protects = layout.needsMounts()
	decision := Decide(host, policy, layout.holes(mounts))
	if len(decision.Missing) > 0 {
		return &Refusal{host, decision.Missing}
	}

	s, shared := &wire.Sandbox{Dir: layout.dir, Filter: decision.Filter}, tempDir
	if host.NoNamespaces == nil {
		s.NetworkNamespace = !policy.HostNetwork
		layout.decideTmp()
		s.Mounts, tempDir = layout.view(tempDir, policy.TempDirShared)
		s.Grants, s.Guard = viewGrants(s.Mounts), layout.guard(s.Mounts)
	}
	if err := layout.checkTmpSize(host); err != nil {
		return err
	}
	s.Grants = append(s.Grants, wire.Grant{Path: "/proc", Access: readRights})
	s.Grants = layout.grantTemp(s.Grants, tempDir, policy.TempDirShared, shared)
	if host.Landlock > 0 {
		config := landlockConfig(host.Landlock)
		s.Handled = uint64(config.HandledAccessFS)
		if s.Ruleset, err = layout.ruleset(config); err != nil {
			return err
		}
	}
	start.Isolation = wire.Isolation{
		Plan:        &wire.Plan{PIDNamespace: host.NoNamespaces == nil, Sandbox: s},
		Protections: &report.Sandbox{Enforced: Names(decision.Enforced), Waived: Names(decision.Waived), Warnings: layout.warnings},
		Watch:       layout.watch(policy.found.Watch),
	}
	start.Setenv("TMPDIR", tempDir)
	start.Inheritance.NoDescriptors = true
	if policy.Overlay != "" {
		if err := layout.checkOverlay(host, mounts); err != nil {
			return err
		}
		if err := layout.overlay(&start.Isolation, policy.Overlay); err != nil {
			return err
		}
	}
	if policy.Explain {
		if err := layout.explain(start, policy, host, shared); err != nil {
			return err
		}
	}
	return nil
}

// applyProfile finds what the profile adds to the policy, and sets its variables.
func (p *Policy) applyProfile(start *wire.Start) error {
	if p.Profile == "" {
		return nil
	}
	found, err := profile.Resolve(p.Profile, cmp.Or(p.Workspace, p.Dir), start.Env, p.Write, p.user)
	if err != nil {
		return err
	}
	p.found, p.Workspace = *found, found.Workspace
	for _, entry := range found.Env {
		name := entry[:strings.IndexByte(entry, '=')+1]
		if !slices.ContainsFunc(start.Env, func(given string) bool { return strings.HasPrefix(given, name) }) {
			start.Env = append(start.Env, entry)
		}
	}
	for i, entry := range start.Env {
		if found.Path != "" && strings.HasPrefix(entry, "PATH=") {
			start.Env[i] += ":" + found.Path
		}
	}
	return nil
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
	grants := []wire.Grant{{Path: "/", Access: ll.AccessFSReadDir}} // whatever can be seen may be listed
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
