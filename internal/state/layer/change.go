// Package layer keeps the overlays of sandboxes. Each is a directory:
//
//	layer.json   its version, its workspace, and the paths that may not be created there
//	base         each file of the workspace as the layer last found it
//	upper, work  those of overlayfs
//	lock         held while it is mounted, read or applied
package layer

import (
	"errors"
	"io/fs"
)

// ErrRefused is matched by the error for a layer with a [Change] that is a Conflict or Protected.
var ErrRefused = errors.New("nothing was applied")

// A Change is one path that differs between a layer and its workspace.
type Change struct {
	Path          string      // from the workspace
	Before, After fs.FileInfo // nil where it does not exist
	Conflict      bool        // it was also changed outside
	Protected     bool
}
