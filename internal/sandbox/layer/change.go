// Package layer keeps the overlays of sandboxes. Each is a directory:
//
//	layer.json   its version, its workspace, and the paths that may not be created there
//	base         each file of the workspace as the layer last found it
//	originals    see package original
//	settings     its changes to Git's settings
//	upper, work  those of overlayfs
//	git          a second upper and work, for a repository that lies outside the workspace
//	lock         shared while it is mounted
//	review       held while it is read, applied or refreshed
//	control      the socket of its sandbox's init
//	refreshed    dated when its sandbox was last brought up to date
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
	// ErrEnding is matched by the error for a layer whose sandbox is starting or ending, which soon passes.
	ErrEnding = errors.New("its sandbox is starting or ending")
	// ErrIncomplete is matched by the error for a layer that was not on its disk when the machine stopped.
	ErrIncomplete = errors.New("it may be incomplete, because the machine stopped before it was flushed to disk")
)

// A Change is one path that differs between a layer and its workspace.
type Change struct {
	Path          string      // from the workspace
	Before, After fs.FileInfo // nil where it does not exist
	Conflict      bool        // it was also changed outside, and the two cannot be merged
	Sides         string      // how they differ, in whole lines, if that can be said
	Merged        bool        // it was also changed outside, and both changes are kept
	MergedMode    uint32      // the mode that it then gets
	Protected     bool
	Skipped       bool   // it is not applied at all
	Note          string // what is not applied

	// [Layer.Describe] sets these.
	Ignored string // the outermost path that Git ignores, of itself and those above it
	Obeyed  bool   // tools outside take commands from such a file

	internal //nolint:unused // on other systems
}

// internal is what only this package knows of a [Change].
//
//nolint:unused // on other systems
type internal struct {
	inGit    string // its path from the Git directory that holds it, if one does
	staged   string // the stamp of Before, if that is a Git index
	applied  string // the layerStamp of After
	merged   []byte // what is applied instead of After's content
	vetted   []byte // the content that was found harmless, if it had to be
	made     string // what must stay under scrutiny once it is applied
	settings bool   // it stands for changes to Git's settings, and the layer has no such file
	needless bool   // the workspace has all that it would bring
}

// A Commit is one that a layer has, and its workspace lacks.
type Commit struct {
	ID, GitDir, Ref, Author, Subject string
}
