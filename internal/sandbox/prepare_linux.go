package sandbox

import (
	"fmt"
	"path/filepath"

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

// Close releases the plan's descriptors.
func (p *Prepared) Close() {
	if ruleset := p.Plan.Sandbox.Ruleset; ruleset != nil {
		ruleset.Close()
	}
}

// Prepare plans a sandbox on this machine. If a protection that was not waived
// cannot be given, the error is a [*Refusal].
func Prepare(policy Policy) (*Prepared, error) {
	// Someone who waives anything expects a lesser host, and must never be failed by a hope.
	return prepare(policy, func(mounts []mountPoint) Host { return probe(len(policy.Waive) > 0, mounts) })
}

func prepare(policy Policy, probe func([]mountPoint) Host) (*Prepared, error) {
	if err := checkWaivers(policy.Waive); err != nil {
		return nil, err
	}
	layout, err := newLayout(policy)
	if err != nil {
		return nil, err
	}
	tempParent, err := filepath.EvalSymlinks(filepath.Dir(policy.TempDir))
	if err != nil {
		return nil, fmt.Errorf("the sandbox's temporary directory: %w", err)
	}
	table, err := procfs.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return nil, err
	}
	mounts := parseMounts(table)
	host := probe(mounts)
	decision := Decide(host, policy, layout.holes(mounts))
	if len(decision.Missing) > 0 {
		return nil, &Refusal{host, decision.Missing}
	}

	s := &isolate.Sandbox{Dir: layout.dir, Filter: decision.Filter}
	p := &Prepared{
		Decision: decision,
		Plan:     &isolate.Plan{PIDNamespace: host.NoNamespaces == nil, Sandbox: s},
		TempDir:  filepath.Join(tempParent, filepath.Base(policy.TempDir)),
	}
	if p.Plan.PIDNamespace {
		s.NetworkNamespace = !policy.HostNetwork
		s.Mounts, p.TempDir = layout.view(p.TempDir)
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
		if m.Kind == isolate.Terminals {
			grants = append(grants, isolate.Grant{Path: m.Target, Access: deviceRights})
		} else if m.Kind == isolate.Memory {
			grants = append(grants, isolate.Grant{Path: m.Target, Access: writeRights})
		}
	}
	return grants
}
