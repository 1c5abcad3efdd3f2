// Package layer keeps the overlays of sandboxes. Each is a directory:
//
//	layer.json   its version, its workspace, and the paths that may not be created there
//	base         each file of the workspace as the layer last found it
//	upper, work  those of overlayfs
//	lock         held while it is mounted, read or applied
//	unflushed    see package flush
//	modes        the modes of files in upper that were made readable for a while
//	journal.*    the plan of an unfinished Apply, named for how far it has come
package layer

import (
	"errors"
	"io/fs"
)

var (
	// ErrRefused is matched by the error for a layer with a [Change] that is a Conflict or Protected.
	ErrRefused = errors.New("nothing was applied")
	// ErrIncomplete is matched by the error for a layer that was not on its disk when the machine stopped.
	ErrIncomplete = errors.New("it may be incomplete, because the machine stopped before it was flushed to disk")
)

// A Change is one path that differs between a layer and its workspace.
type Change struct {
	Path          string      // from the workspace
	Before, After fs.FileInfo // nil where it does not exist
	Conflict      bool        // it was also changed outside
	Protected     bool
	Skipped       bool   // it is not applied at all
	Note          string // what is not applied

	inGit  string //nolint:unused // its path from the Git directory that holds it, if one does
	staged string //nolint:unused // the stamp of Before, if that is a Git index
}
