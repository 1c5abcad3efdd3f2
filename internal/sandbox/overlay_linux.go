package sandbox

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/contain/contain/internal/sandbox/layer"
	"github.com/contain/contain/internal/sys/glob"
	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/wire"
)

// planOverlay keeps the workload from writing the parts of its repository that no layer would cover.
func (p *Policy) planOverlay() {
	if p.Overlay == "" {
		return
	}
	for _, path := range p.found.Write {
		p.found.Warnings = append(p.found.Warnings, fmt.Sprintf("Git cannot commit, because %q lies outside the overlay and is read-only", path))
	}
	p.found.Read, p.found.Write = append(p.found.Read, p.found.Write...), nil
}

// checkOverlay refuses a workspace that an overlay cannot cover.
func (l *layout) checkOverlay(machine Machine, mounts []procfs.Mount) error {
	if machine.NoNamespaces != nil {
		return fmt.Errorf("an overlay needs namespaces (%w): %w", machine.NoNamespaces, errors.ErrUnsupported)
	}
	if !slices.ContainsFunc(l.openings, func(o opening) bool { return o.path == l.workspace && o.access == writable && o.dir }) {
		return fmt.Errorf("an overlay needs a writable directory, and %q is none", l.workspace)
	}
	for _, m := range mounts {
		if m.Point != l.workspace && glob.Beneath(m.Point, l.workspace) {
			return fmt.Errorf("an overlay cannot cover %q, because %q is another mount inside it", l.workspace, m.Point)
		}
	}
	return nil
}

// overlay has the workspace's changes go to the named layer. What would have been
// looked for after the run is left for the layer to refuse when it is applied.
func (l *layout) overlay(isolation *wire.Isolation, name string) error {
	dir, lock, err := layer.Enter(name, l.workspace, l.refusedByLayer(layer.IfNew))
	if err != nil {
		return err
	}
	if l.exposes(dir, wire.Frozen) { // or the workload could rewrite what apply refuses
		l.hidden = append(l.hidden, filepath.Dir(dir))
	}
	s := isolation.Plan.Sandbox
	s.LayerLock = lock
	s.Mounts = slices.DeleteFunc(s.Mounts, func(m wire.Mount) bool { return glob.Beneath(m.Target, l.workspace) })
	s.Mounts = append(s.Mounts, wire.Mount{Kind: wire.Layered, Target: l.workspace, Source: dir})
	s.Grants, s.Guard = append(s.Grants, wire.Grant{Path: l.workspace, Access: writeRights}), l.guard(s.Mounts)
	return nil
}
