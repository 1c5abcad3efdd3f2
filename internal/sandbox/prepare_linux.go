package sandbox

import (
	"fmt"
	"slices"
	"strings"

	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"

	"github.com/contain/contain/internal/isolate"
	"github.com/contain/contain/internal/procfs"
)

// A Prepared sandbox serves one launch.
type Prepared struct {
	Decision
	Plan    *isolate.Plan
	TempDir string // the temporary directory, as the workload sees it
}

// Prepare plans a sandbox on this machine. If a protection that was not waived
// cannot be given, the error is a [*Refusal].
func Prepare(policy Policy) (*Prepared, error) {
	if err := checkWaivers(policy.Waive); err != nil {
		return nil, err
	}
	layout, err := newLayout(policy)
	if err != nil {
		return nil, err
	}
	tempDir, _, err := layout.resolve("/", policy.TempDir)
	if err != nil {
		return nil, fmt.Errorf("the sandbox's temporary directory: %w", err)
	}
	mounts, err := procfs.Mounts()
	if err != nil {
		return nil, err
	}
	// Whoever waives anything expects a lesser host, and must not be failed by a hope.
	host := probe(len(policy.Waive) > 0, mounts)
	if policy.PIDNamespace && host.NoNamespaces != nil {
		return nil, fmt.Errorf("a PID namespace was asked for: %w", host.NoNamespaces)
	}
	decision := Decide(host, policy, layout.holes(mounts))
	if len(decision.Missing) > 0 {
		return nil, &Refusal{host, decision.Missing}
	}

	s := &isolate.Sandbox{Dir: layout.dir, Filter: decision.Filter}
	p := &Prepared{
		Decision: decision,
		Plan:     &isolate.Plan{PIDNamespace: host.NoNamespaces == nil, Sandbox: s},
		TempDir:  tempDir,
	}
	if p.Plan.PIDNamespace {
		s.NetworkNamespace = !policy.HostNetwork
		s.Mounts, p.TempDir = layout.view(tempDir, policy.TempDirShared)
		s.Grants = viewGrants(s.Mounts)
	}
	s.Grants = append(s.Grants, isolate.Grant{Path: "/proc", Access: readRights}, isolate.Grant{Path: p.TempDir, Access: writeRights})
	if host.Landlock > 0 {
		config := landlockConfig(host.Landlock)
		s.Handled = uint64(config.HandledAccessFS)
		if s.Ruleset, err = layout.ruleset(config); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// viewGrants opens the file systems that exist only inside the sandbox.
func viewGrants(mounts []isolate.Mount) []isolate.Grant {
	grants := []isolate.Grant{{Path: "/", Access: ll.AccessFSReadDir}} // whatever can be seen may be listed
	for _, m := range mounts {
		switch m.Kind {
		case isolate.Terminals:
			grants = append(grants, isolate.Grant{Path: m.Target, Access: deviceRights})
		case isolate.Memory:
			grants = append(grants, isolate.Grant{Path: m.Target, Access: writeRights})
		default:
		}
	}
	return grants
}

// checkWaivers rejects a name that is no protection's.
func checkWaivers(waived []Protection) error {
	for _, p := range waived {
		if !slices.Contains(Protections(), p) {
			return fmt.Errorf("cannot waive %q: the protections are %s", p, strings.Join(Names(Protections()), ", "))
		}
	}
	return nil
}
