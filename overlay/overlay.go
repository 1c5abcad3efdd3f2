// Package overlay reviews, applies and discards the changes that sandboxes have
// made under [github.com/contain/contain.Sandbox.Overlay]. It needs Linux.
//
// An error for a name that no overlay has matches [io/fs.ErrNotExist]. Every
// function but [Names] fails while a workload is running in the overlay.
package overlay

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"strconv"
	"strings"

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

	Conflict  bool `json:"conflict"`  // it has been changed outside too
	Protected bool `json:"protected"` // the sandbox was to keep it from being written

	Note string `json:"note,omitempty"` // what of it is not applied, such as a set-ID bit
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

// Changes lists what [Apply] would do.
func Changes(name string) ([]Change, error) {
	return with(name, func(l *layer.Layer) ([]layer.Change, error) {
		_ = l.Flush() // in case its run was killed before it could; a failure must not hide the changes
		return l.Changes()
	})
}

// Apply makes an overlay's changes in its workspace, removes the overlay, and
// returns the changes. It returns them with [ErrRefused] too.
//
// It is a transaction: after a conflict or a full disk, the workspace is as it was. If the
// process is killed, calling Apply again finishes the work, and [Discard] rolls it back.
func Apply(name string) ([]Change, error) { return with(name, (*layer.Layer).Apply) }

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
func WritePatch(w io.Writer, name string) error {
	_, err := with(name, func(l *layer.Layer) ([]layer.Change, error) {
		changes, err := l.Changes()
		for i := 0; i < len(changes) && err == nil; i++ {
			if !changes[i].Skipped && !strings.Contains("/"+changes[i].Path, "/.git/") {
				err = writeChange(w, l, changes[i])
			}
		}
		return nil, err
	})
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
		changes[i] = Change{Path: c.Path, Kind: Modified, Conflict: c.Conflict, Protected: c.Protected, Note: c.Note}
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
