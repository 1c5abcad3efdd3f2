package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/contain/contain/internal/sandbox/layer"
	"github.com/contain/contain/internal/sys/glob"
	"github.com/contain/contain/internal/sys/procfs"
	"github.com/contain/contain/internal/wire"
)

// planOverlay has the layer cover the repository of a linked worktree too.
// It keeps the workload from writing any other part of its repository that no layer would cover.
func (p *Policy) planOverlay() {
	if p.Overlay == "" {
		return
	}
	var covered []string
	for _, path := range p.found.Write {
		if path == linkedRepository(p.found.Workspace) {
			covered = append(covered, path)
			continue
		}
		p.found.Read = append(p.found.Read, path)
		p.found.Warnings = append(p.found.Warnings, fmt.Sprintf("Git cannot commit, because %q lies outside the overlay and is read-only", path))
	}
	p.found.Write = covered
}

// linkedRepository returns the repository of a linked worktree, if one transaction can change both. Otherwise it returns "".
func linkedRepository(workspace string) string {
	if info, err := os.Lstat(workspace + "/.git"); err != nil || !info.Mode().IsRegular() || info.Size() > unix.PathMax {
		return ""
	}
	pointer, _ := os.ReadFile(workspace + "/.git")
	own := strings.TrimSpace(strings.TrimPrefix(string(pointer), "gitdir:"))
	if !filepath.IsAbs(own) {
		own = filepath.Join(workspace, own)
	}
	own, err := filepath.EvalSymlinks(own)
	common := filepath.Dir(filepath.Dir(own))
	if err != nil || filepath.Base(filepath.Dir(own)) != "worktrees" || glob.Beneath(common, workspace) || glob.Beneath(workspace, common) {
		return ""
	}
	var a, b unix.Statx_t // files are renamed from one to the other
	if unix.Statx(unix.AT_FDCWD, workspace, 0, unix.STATX_MNT_ID, &a) != nil || unix.Statx(unix.AT_FDCWD, common, 0, unix.STATX_MNT_ID, &b) != nil ||
		a.Mnt_id != b.Mnt_id || a.Dev_major != b.Dev_major || a.Dev_minor != b.Dev_minor {
		return ""
	}
	return common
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
	gitDir := linkedRepository(l.workspace)
	if gitDir != "" && !l.exposes(gitDir, wire.Frozen) {
		gitDir = ""
	}
	dir, lock, err := layer.Enter(name, l.workspace, gitDir, l.refusedByLayer(layer.IfNew))
	if err != nil {
		return err
	}
	if l.exposes(dir, wire.Hidden) { // or the workload could rewrite what apply refuses, and read the originals of hidden files
		l.hidden = append(l.hidden, filepath.Dir(dir))
	}
	s := isolation.Plan.Sandbox
	s.LayerLock = lock
	if err := l.git.State.Resume(layer.Settings(dir)); err != nil {
		return fmt.Errorf("the overlay's changes to Git's settings: %w", err)
	}
	isolation.Watch.Git = wire.Pack(l.git.State)
	layers := []wire.Mount{{Kind: wire.Layered, Target: l.workspace, Source: dir}}
	if gitDir != "" {
		layers = append(layers, wire.Mount{Kind: wire.Layered, Target: gitDir, Source: layer.GitLayer(dir)})
	}
	for _, layered := range layers {
		s.Mounts = append(slices.DeleteFunc(s.Mounts, func(m wire.Mount) bool { return glob.Beneath(m.Target, layered.Target) }), layered)
		s.Grants = append(s.Grants, wire.Grant{Path: layered.Target, Access: writeRights})
	}
	s.Guard = l.guard(s.Mounts)
	return nil
}
