package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/contain/contain/internal/sys/glob"
	"github.com/contain/contain/internal/wire"
)

// temporary returns the mounts of /tmp and of the temporary directory, and what $TMPDIR is inside.
func (l *layout) temporary(tempDir string, keepPath bool) (mounts []wire.Mount, inside string) {
	own := wire.Mount{Kind: wire.Writable, Target: tempDir, Source: tempDir}
	if l.sharesTmp {
		return []wire.Mount{own}, tempDir
	}
	tmp := wire.Mount{Kind: wire.Writable, Target: "/tmp", Source: tempDir}
	if keepPath || l.tmpSize > 0 {
		tmp = wire.Mount{Kind: wire.Memory, Target: "/tmp", Size: l.tmpSize}
	}
	mounts, inside = []wire.Mount{tmp}, "/tmp"
	paths := []string{}
	if keepPath {
		mounts, paths = append(mounts, own), append(paths, tempDir)
		if l.tmpSize == 0 {
			inside = tempDir
		}
	}
	for _, o := range l.openings {
		paths = append(paths, o.path)
	}
	// The directories on the way to an opened path are as read-only here as anywhere.
	for _, path := range paths {
		if rest, ok := strings.CutPrefix(path, "/tmp/"); ok {
			if top, _, deeper := strings.Cut(rest, "/"); deeper && !l.opens("/tmp/"+top) {
				mounts = append(mounts, wire.Mount{Kind: wire.Scaffold, Target: "/tmp/" + top})
			}
		}
	}
	return mounts, inside
}

// grantTemp adds the right to write $TMPDIR, and the temporary directory if that is shared.
func (l *layout) grantTemp(grants []wire.Grant, inside string, keepPath bool, tempDir string) []wire.Grant {
	if grants = append(grants, wire.Grant{Path: inside, Access: writeRights}); keepPath {
		grants = append(grants, wire.Grant{Path: tempDir, Access: writeRights})
	}
	// The right to write /tmp extends to all that is mounted in it, which must not open a socket in a read-only path.
	if !l.sharesTmp && slices.ContainsFunc(l.openings, l.readOnlyInTmp) {
		for i := range grants {
			if grants[i].Path == "/tmp" {
				grants[i].Access &^= connectRight
			}
		}
	}
	return grants
}

func (l *layout) checkTmpSize(machine Machine) error {
	switch {
	case l.tmpSize == 0:
		return nil
	case machine.NoNamespaces != nil:
		return fmt.Errorf("bounding /tmp needs namespaces (%w): %w", machine.NoNamespaces, errors.ErrUnsupported)
	case l.sharesTmp || l.opensBeneathRoot("/dev/shm") || l.opensInside("/dev/shm"):
		return errors.New("/tmp and /dev/shm cannot be bounded, because the sandbox is given the machine's own")
	}
	return nil
}

// decideTmp settles whether /tmp must be the machine's own.
func (l *layout) decideTmp() {
	if l.sharesTmp = l.opensBeneathRoot("/tmp") || l.opens("/") && l.exposes("/tmp", wire.Frozen); l.sharesTmp {
		if !l.exposes("/tmp", wire.Frozen) {
			l.warn("/tmp is read-only, because the machine's own was opened; name the paths in it instead")
		}
		return
	}
	// Landlock extends the right to write /tmp to all that is mounted in it, and a read-only mount does not stop a write to a FIFO.
	for _, o := range l.openings {
		if !o.named || !l.readOnlyInTmp(o) {
			continue
		}
		if fifo := findFIFO(o.path); fifo != "" {
			l.sharesTmp = true
			l.warn("/tmp is read-only, because the FIFO %q would otherwise be writable; use $TMPDIR", fifo)
			return
		}
	}
}

func (l *layout) readOnlyInTmp(o opening) bool {
	return glob.Beneath(o.path, "/tmp") && !l.exposes(o.path, wire.Frozen)
}

// findFIFO returns a FIFO among the first entries of a tree, or "".
func findFIFO(root string) (fifo string) {
	left := 10 * maxSearched
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type() == fs.ModeNamedPipe {
			fifo = path
		}
		if left--; left < 0 || fifo != "" {
			return fs.SkipAll
		}
		return nil
	})
	return fifo
}
