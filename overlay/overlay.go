// Package overlay reviews, applies and discards the changes that sandboxes have
// made under [github.com/contain/contain.Sandbox.Overlay]. It needs Linux.
//
// An error for a name that no overlay has matches [io/fs.ErrNotExist]. Every function but
// [Discard] works while a sandbox is running in the overlay. Those that take paths keep to what is
// at or beneath them, if any are given; a path is absolute, or starts from the workspace.
package overlay

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strconv"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/contain/contain/internal/sandbox/layer"
)

// ErrRefused is the error of an [Apply] that has changed nothing, because a [Change] is a Conflict or Protected.
var ErrRefused = layer.ErrRefused

// ErrIncomplete is matched by the error of [Apply] and [Check] for an overlay that was not yet
// on its disk when the machine stopped. Its files may be missing or cut short. See [Accept].
var ErrIncomplete = layer.ErrIncomplete

// A Change is one path that differs between an overlay and its workspace.
type Change struct {
	Path string `json:"path"` // from the workspace; untrusted text
	Kind Kind   `json:"kind"`
	Dir  bool   `json:"dir"` // it is a directory, or was if it is Deleted

	Conflict  bool `json:"conflict"`  // it has been changed outside too, and the two cannot be merged
	Protected bool `json:"protected"` // the sandbox was to keep it from being written

	Note string `json:"note,omitempty"` // what of it is not applied, such as a set-ID bit

	Merged bool   `json:"merged"`          // it has been changed outside too, and both changes are kept
	Sides  string `json:"sides,omitempty"` // both sides of a Conflict, in whole lines; untrusted text

	// [Apply] leaves these two empty.
	Obeyed  bool   `json:"obeyed"`            // tools outside take commands or instructions from a file of this name
	Ignored string `json:"ignored,omitempty"` // if Git ignores it, the outermost path that Git ignores: itself, or a directory above
}

// A Commit is one that was made or fetched in an overlay, and that its workspace lacks. Its texts are untrusted.
type Commit struct {
	ID      string `json:"id"`
	GitDir  string `json:"git_dir"` // from the workspace: ".git", unless it is in a submodule or a nested repository
	Ref     string `json:"ref"`     // one that leads to it, such as "refs/heads/main"
	Author  string `json:"author"`
	Subject string `json:"subject"`
}

// A Review is what an overlay holds at one moment.
type Review struct {
	Workspace string   `json:"workspace"`
	Live      bool     `json:"live"` // a sandbox is running in it
	Changes   []Change `json:"changes"`
	Commits   []Commit `json:"commits"` // the oldest first
}

// A Kind says what became of a path.
type Kind string

// The kinds of change.
const (
	Added    Kind = "added"
	Modified Kind = "modified" // in its content, mode or type
	Deleted  Kind = "deleted"
	Skipped  Kind = "skipped" // it is not applied, and its Note says why
)

// Names lists the caller's overlays.
func Names() ([]string, error) { return layer.Names() }

// Workspace returns the directory that an overlay covers.
func Workspace(name string) (dir string, err error) {
	_, err = with(name, func(l *layer.Layer) ([]layer.Change, error) {
		dir = l.Dir()
		return nil, nil
	})
	return dir, err
}

// Inspect says what [Apply] would do.
func Inspect(name string, paths ...string) (*Review, error) {
	r := &Review{Commits: []Commit{}}
	changes, err := with(name, func(l *layer.Layer) ([]layer.Change, error) {
		r.Workspace, r.Live = l.Dir(), l.Live()
		changes, err := list(l, paths)
		if err != nil {
			return nil, err
		}
		l.Describe(changes)
		commits, err := l.Commits(changes)
		for _, c := range commits {
			r.Commits = append(r.Commits, Commit(c))
		}
		return changes, err
	})
	if err != nil {
		return nil, err
	}
	r.Changes = changes
	return r, nil
}

// Changes returns the Changes of [Inspect].
func Changes(name string, paths ...string) ([]Change, error) {
	r, err := Inspect(name, paths...)
	if err != nil {
		return nil, err
	}
	return r.Changes, nil
}

func list(l *layer.Layer, paths []string) ([]layer.Change, error) {
	// Both are in case its run has not done so. A failure must not hide the changes.
	_, _ = l.Flush(), l.Remember()
	return l.Changes(paths...)
}

// Refresh has the sandbox that is running in an overlay, if one is, see what has been changed outside.
// That is done anyway after [Apply], and before each command of a job.
func Refresh(name string) error {
	_, err := with(name, func(l *layer.Layer) ([]layer.Change, error) { return nil, l.Refresh() })
	return err
}

// Apply makes an overlay's changes in its workspace, merged with those made outside, and returns them.
// It returns them with [ErrRefused] too. It then removes the overlay, unless paths are given or a sandbox is running in it.
//
// It is a transaction: after a conflict or a full disk, the workspace is as it was. If the
// process is killed, calling Apply again finishes the work, and [Discard] rolls it back.
func Apply(name string, paths ...string) ([]Change, error) {
	const patience = 10 * time.Second
	for began := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		changes, err := with(name, func(l *layer.Layer) ([]layer.Change, error) { return l.Apply(paths...) })
		if !errors.Is(err, layer.ErrEnding) || time.Since(began) > patience {
			return changes, err
		}
	}
}

// Discard removes an overlay. It rolls back what an interrupted [Apply] has done, and touches the workspace in no other way.
func Discard(name string) error { return layer.Discard(name) }

// Check returns an error that matches [ErrIncomplete] if an overlay may be incomplete.
func Check(name string) error {
	_, err := with(name, func(l *layer.Layer) ([]layer.Change, error) { return nil, l.Check() })
	return err
}

// Accept lets an overlay that may be incomplete be applied as it is. Review it first.
func Accept(name string) error {
	_, err := with(name, func(l *layer.Layer) ([]layer.Change, error) { return nil, l.Accept() })
	return err
}

// WritePatch writes an overlay's changes as a unified diff, less those in .git
// directories. Of a file that is binary or larger than 8 MiB it only says that it differs.
func WritePatch(w io.Writer, name string, paths ...string) error {
	var patch bytes.Buffer // a slow reader must not hold up the sandbox
	_, err := with(name, func(l *layer.Layer) ([]layer.Change, error) {
		changes, err := list(l, paths)
		for i := 0; i < len(changes) && err == nil; i++ {
			if !changes[i].Skipped && !strings.Contains("/"+changes[i].Path, "/.git/") {
				if err = writeChange(&patch, l, changes[i]); l.Live() && errors.Is(err, fs.ErrNotExist) {
					err = nil // the sandbox has just removed it
				}
			}
		}
		return nil, err
	})
	if err == nil {
		_, err = patch.WriteTo(w)
	}
	return err
}

func with(name string, f func(*layer.Layer) ([]layer.Change, error)) ([]Change, error) {
	l, err := layer.Open(name)
	if err != nil {
		return nil, err
	}
	defer l.Close()
	found, err := f(l)
	changes := make([]Change, len(found))
	for i, c := range found {
		changes[i] = Change{
			Path: c.Path, Kind: Modified, Conflict: c.Conflict, Protected: c.Protected, Note: c.Note,
			Merged: c.Merged, Sides: c.Sides, Obeyed: c.Obeyed, Ignored: c.Ignored,
		}
		if c.Skipped {
			changes[i].Kind, changes[i].Dir = Skipped, c.After.IsDir()
		} else if c.After == nil {
			changes[i].Kind, changes[i].Dir = Deleted, c.Before.IsDir()
		} else if changes[i].Dir = c.After.IsDir(); c.Before == nil {
			changes[i].Kind = Added
		}
	}
	return changes, err
}

func writeChange(w io.Writer, l *layer.Layer, c layer.Change) error {
	const maxShown = 8 << 20
	oldName, newName := quote("a/"+c.Path), quote("b/"+c.Path)
	oldMode, newMode := gitMode(c.Before), gitMode(c.After)
	if c.Merged {
		newMode = fmt.Sprintf("100%03o", c.MergedMode&0o777)
	}
	text := fmt.Appendf(nil, "diff --git %s %s\n", oldName, newName)
	switch {
	case oldMode == "" && newMode == "": // a directory
		return nil
	case oldMode == "":
		text, oldName = fmt.Appendf(text, "new file mode %s\n", newMode), "/dev/null"
	case newMode == "":
		text, newName = fmt.Appendf(text, "deleted file mode %s\n", oldMode), "/dev/null"
	case oldMode != newMode:
		text = fmt.Appendf(text, "old mode %s\nnew mode %s\n", oldMode, newMode)
	}
	var err error
	before, after := []byte{0}, []byte(nil) // a large file counts as binary
	if (c.Before == nil || c.Before.Size() <= maxShown) && (c.After == nil || c.After.Size() <= maxShown) {
		if before, after, err = l.Contents(c); err != nil {
			return err
		}
	}
	if bytes.IndexByte(before, 0) >= 0 || bytes.IndexByte(after, 0) >= 0 {
		text = fmt.Appendf(text, "Binary files %s and %s differ\n", oldName, newName)
	} else {
		_, hunks, _ := bytes.Cut(diff.Diff(oldName, before, newName, after), []byte("\n")) // after a heading of its own
		text = append(text, hunks...)
	}
	_, err = w.Write(text)
	return err
}

// gitMode is "" for anything but a file or a symbolic link.
func gitMode(info fs.FileInfo) string {
	switch {
	case info != nil && info.Mode().Type() == fs.ModeSymlink:
		return "120000"
	case info != nil && info.Mode().IsRegular():
		return fmt.Sprintf("100%03o", uint32(info.Mode().Perm()))
	}
	return ""
}

// quote keeps a name from passing for more of the patch.
func quote(name string) string {
	if quoted := strconv.Quote(name); quoted[1:len(quoted)-1] != name {
		return quoted
	}
	return name
}
