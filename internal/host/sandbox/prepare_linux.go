package sandbox

import (
	"fmt"
	"slices"
	"strings"

	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"

	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/wire"
	"github.com/contain/contain/report"
)

// Apply plans a sandbox on this machine, for one launch. If a protection that was
// not waived cannot be given, the error is a [*Refusal].
func Apply(start *wire.Start, policy Policy) error {
	if err := checkWaivers(policy.Waive); err != nil {
		return err
	}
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
	decision := Decide(host, policy, layout.holes(mounts))
	if len(decision.Missing) > 0 {
		return &Refusal{host, decision.Missing}
	}

	s := &wire.Sandbox{Dir: layout.dir, Filter: decision.Filter}
	if host.NoNamespaces == nil {
		s.NetworkNamespace = !policy.HostNetwork
		s.Mounts, tempDir = layout.view(tempDir, policy.TempDirShared)
		s.Grants = viewGrants(s.Mounts)
	}
	s.Grants = append(s.Grants, wire.Grant{Path: "/proc", Access: readRights}, wire.Grant{Path: tempDir, Access: writeRights})
	if host.Landlock > 0 {
		config := landlockConfig(host.Landlock)
		s.Handled = uint64(config.HandledAccessFS)
		if s.Ruleset, err = layout.ruleset(config); err != nil {
			return err
		}
	}
	start.Isolation = wire.Isolation{
		Plan:        &wire.Plan{PIDNamespace: host.NoNamespaces == nil, Sandbox: s},
		Protections: &report.Sandbox{Enforced: Names(decision.Enforced), Waived: Names(decision.Waived)},
	}
	start.Setenv("TMPDIR", tempDir)
	start.Inheritance.NoDescriptors = true
	return nil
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
	for _, p := range waived {
		if !slices.Contains(Protections(), Protection(p)) {
			return fmt.Errorf("cannot waive %q: the protections are %s", p, strings.Join(Names(Protections()), ", "))
		}
	}
	return nil
}
